// Compiles generated kernels with NVRTC, which needs no GPU.
#pragma once

#include <string>

namespace tensact::detail::cuda {

/// A cubin for sm_ARCHITECTURE, which any driver of the toolkit's major version loads. For a GPU that NVRTC does not
/// know, it is PTX, which the driver compiles. An error has the compiler's log. Threads compile side by side, and the
/// process keeps each result.
std::string compile(const std::string& source, int architecture);

}  // namespace tensact::detail::cuda

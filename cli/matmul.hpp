// `tensact matmul`.
#pragma once

#include <string>
#include <tensact/train/block_matrix.hpp>

namespace tensact::cli {

struct MatmulFlags {
  std::string a;
  std::string b;
  std::string output;
  FileProductOptions options;
  bool json = false;
};

/// Shows progress on stderr, and returns the report. A signal to stop makes it clean up and throw `Cancelled`.
std::string multiply_files(const MatmulFlags& flags);

}  // namespace tensact::cli

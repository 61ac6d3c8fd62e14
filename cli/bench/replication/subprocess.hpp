// Running another program to its end.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tensact::bench {

/// Returns what the program printed on stdout. If it fails, the error has the last line of its stderr, and is an
/// `InvalidArgument` for exit status 2. SIGINT and SIGTERM are passed on, and end in `Cancelled`. The program is also
/// told to end if this process dies.
std::string output_of(const std::filesystem::path& program, std::vector<std::string> arguments);

}  // namespace tensact::bench

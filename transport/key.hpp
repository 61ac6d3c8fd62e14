// A job's CURVE key pair, which all of its tasks share.
#pragma once

#include <filesystem>
#include <string>

namespace tensact::detail {

struct Key {
  /// Both in Z85.
  std::string public_key;
  std::string secret_key;
};

/// Reads a file that `write_new_key` made. Throws `InvalidArgument`, without showing the content, for anything else.
Key read_key(const std::filesystem::path& path);

}  // namespace tensact::detail

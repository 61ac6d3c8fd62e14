// A temporary directory, closed to other users, for the sockets and the key of tasks on one machine.
#pragma once

#include <filesystem>
#include <optional>

#include "coordinator/file_lock.hpp"

namespace tensact::detail {

class PrivateDirectory {
 public:
  /// Also removes those whose owners were killed before they could.
  PrivateDirectory();
  PrivateDirectory(const PrivateDirectory&) = delete;
  PrivateDirectory& operator=(const PrivateDirectory&) = delete;
  ~PrivateDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::optional<FileLock> lock_;
};

}  // namespace tensact::detail

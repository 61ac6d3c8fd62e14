#include "coordinator/file_lock.hpp"

#include <fcntl.h>

#include <cerrno>
#include <thread>

namespace tensact::detail {

std::optional<FileLock> FileLock::acquire(const std::filesystem::path& path, std::chrono::milliseconds patience) {
  File file(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  const flock whole{.l_type = F_WRLCK};
  while (::fcntl(file.descriptor(), F_OFD_SETLK, &whole) != 0) {
    if (errno != EAGAIN && errno != EACCES) fail_on_file(path, "lock it", errno);
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return FileLock(std::move(file));
}

bool FileLock::is_held(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  flock whole{.l_type = F_RDLCK};
  return ::fcntl(file.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace tensact::detail

#include "coordinator/private_directory.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace tensact::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prefix = "tensact-sockets-";
constexpr std::string_view lock_name = "owner.lock";

fs::path parent_directory() {
  // A socket's whole path has room for 107 bytes.
  constexpr std::size_t longest = 56;
  std::error_code error;
  const fs::path temporary = fs::absolute(fs::temp_directory_path(error), error);
  return error || temporary.native().size() > longest ? "/tmp" : temporary;
}

void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat status{};
    const bool ours = path.filename().native().starts_with(prefix) && ::lstat(path.c_str(), &status) == 0 &&
                      S_ISDIR(status.st_mode) && status.st_uid == ::geteuid();
    std::error_code ignored;
    if (ours && fs::exists(path / lock_name, ignored) && !FileLock::is_held(path / lock_name)) {
      fs::remove_all(path, ignored);
    }
  }
}

}  // namespace

PrivateDirectory::PrivateDirectory() {
  const fs::path parent = parent_directory();
  remove_abandoned(parent);
  std::string pattern = (parent / prefix).string() + "XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail_on_file(parent, "make a directory for sockets in it", errno);
  path_ = pattern;
  // The lock gets its name once it is held, so that no other job takes this directory for abandoned.
  lock_ = FileLock::acquire(path_ / "new.lock");
  fs::rename(path_ / "new.lock", path_ / lock_name);
}

PrivateDirectory::~PrivateDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tensact::detail

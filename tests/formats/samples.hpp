// Sample files, and ways to spoil them.
#pragma once

#include <sys/resource.h>
#include <zlib.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <set>
#include <string>
#include <tensact/ops/tensor.hpp>
#include <vector>

#include "tests/support/checks.hpp"

namespace tensact::testing {

inline std::filesystem::path fixture(std::string_view name) {
  return directory_from("TENSACT_SOURCE_DIR") / "tests/formats/fixtures" / name;
}

inline bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
}

inline std::set<std::string> listing(const std::filesystem::path& directory) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) names.insert(entry.path().filename());
  return names;
}

inline std::string idx_file(char type, const std::vector<std::uint32_t>& sizes, const std::string& data) {
  std::string file{0, 0, type, static_cast<char>(sizes.size())};
  for (const std::uint32_t size : sizes) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) file += static_cast<char>(size >> shift);
  }
  return file + data;
}

inline std::string gzipped(std::string content) {
  z_stream stream{};
  BOOST_REQUIRE(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = static_cast<uInt>(content.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  BOOST_REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// With one bit of one byte inverted.
inline std::string flipped(std::string content, std::size_t position) {
  content.at(position) = static_cast<char>(static_cast<unsigned char>(content.at(position)) ^ (1U << (position % 8)));
  return content;
}

inline std::string replaced(std::string text, std::string_view part, std::string_view replacement) {
  const std::size_t position = text.find(part);
  BOOST_REQUIRE_MESSAGE(position != std::string::npos, "no " << part << " in " << text);
  return text.replace(position, part.size(), replacement);
}

/// Quicker than `set_file_content` in a loop: some file systems write a file to disk when it is truncated and closed.
inline void recreate_file(const std::filesystem::path& path, std::string_view content) {
  std::filesystem::remove(path);
  set_file_content(path, content);
}

/// While it lives, writes beyond a size fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    BOOST_REQUIRE(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::ignore = std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

/// Checks that `action` fails for lack of room when no file may grow beyond `bytes`.
template <class Action>
void check_runs_out_of_room(rlim_t bytes, const Action& action, std::initializer_list<std::string_view> parts) {
  // The limit must be gone before a check reports, as the test's log may be a file too.
  const auto limited = [&] {
    const FileSizeLimit limit(bytes);
    action();
  };
  check_error<ResourceExhausted>(limited, parts);
}

}  // namespace tensact::testing

// Assertions and fixtures that tests of every folder share.
#pragma once

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <tensact/ops/error.hpp>

namespace tensact::testing {

inline void check_contains(const std::string& text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    BOOST_CHECK_MESSAGE(text.find(part) != std::string::npos, "expected \"" << part << "\" in: " << text);
  }
}

/// Checks that `action` throws an `E` whose message contains each of `parts`.
template <class E = InvalidArgument, class Action>
void check_error(const Action& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const E& error) {
    check_contains(error.what(), parts);
    return;
  }
  BOOST_ERROR("expected an error about \"" << *parts.begin() << '"');
}

/// A new directory that is removed, with its content, at the end of the scope.
class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "tensact-test-XXXXXX";
    BOOST_REQUIRE(::mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline std::string file_content(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

inline void set_file_content(const std::filesystem::path& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

/// A directory that `meson test` names in the environment: TENSACT_SOURCE_DIR or TENSACT_BUILD_DIR.
inline std::filesystem::path directory_from(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr) throw Error(std::string("set ") + variable + ", or run this test through `meson test`");
  return path;
}

}  // namespace tensact::testing

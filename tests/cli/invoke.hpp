// Running the built programs as a user would.
#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/checks.hpp"

namespace tensact::testing {

struct Answer {
  int status = 0;
  std::string out;
  std::string err;

  /// Requires success.
  nlohmann::json json() const {
    BOOST_REQUIRE_MESSAGE(status == 0, "exit status " << status << ": " << err);
    return nlohmann::json::parse(out);
  }
};

inline std::string shell_quoted(std::string_view word) {
  std::string result = " '";
  for (const char character : word) {
    result += character == '\'' ? std::string(R"('\'')") : std::string(1, character);
  }
  return result + '\'';
}

/// The program runs in a scratch directory, which takes the run directory of a job that names none.
inline Answer answer_of(const std::string& program, const std::vector<std::string>& arguments) {
  const ScratchDirectory scratch;
  std::string command = "cd" + shell_quoted(scratch / "") + " && timeout --kill-after=5 300" + shell_quoted(program);
  for (const std::string& argument : arguments) {
    command += shell_quoted(argument);
  }
  command += " >" + shell_quoted(scratch / "out") + " 2>" + shell_quoted(scratch / "err");
  const int status = std::system(command.c_str());
  return {WEXITSTATUS(status), file_content(scratch / "out"), file_content(scratch / "err")};
}

inline std::string built(const std::string& path) { return directory_from("TENSACT_BUILD_DIR") / path; }

inline Answer ask_tensact(const std::vector<std::string>& arguments) { return answer_of(built("tensact"), arguments); }

inline void write_script(const std::filesystem::path& path, const std::string& body) {
  std::filesystem::create_directories(path.parent_path());
  set_file_content(path, "#!/bin/sh\n" + body + '\n');
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

/// Checks for one line on stderr that has each of `parts`, and for nothing on stdout.
inline void check_refusal(const Answer& answer, std::initializer_list<std::string_view> parts, int status = 2) {
  BOOST_TEST_CONTEXT(answer.err) {
    BOOST_TEST(answer.status == status);
    BOOST_TEST(answer.out.empty());
    BOOST_TEST(answer.err.starts_with("tensact: "));
    BOOST_TEST(std::ranges::count(answer.err, '\n') == 1);
    check_contains(answer.err, parts);
  }
}

/// An IDX file of bytes.
inline std::string idx_bytes(const std::vector<std::uint32_t>& shape, const std::string& elements) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) {
      bytes += static_cast<char>(size >> shift);
    }
  }
  return bytes + elements;
}

/// 512 images of 28 x 28 in each split, in which the label is the number of the one white row.
class StripeImages : public ScratchDirectory {
 public:
  static constexpr std::uint32_t count = 512;

  StripeImages() {
    std::string images;
    std::string labels;
    for (std::size_t i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 10);
      images += std::string(784, 0).replace(i % 10 * 28, 28, 28, '\xff');
    }
    for (const std::string split : {"train", "t10k"}) {
      set_file_content(*this / (split + "-images-idx3-ubyte"), idx_bytes({count, 28, 28}, images));
      set_file_content(*this / (split + "-labels-idx1-ubyte"), idx_bytes({count}, labels));
    }
  }
};

}  // namespace tensact::testing

// The words of a text file, one at a time and in constant memory. tensact/formats/text.hpp says what a word is.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/input_stream.hpp"

namespace tensact::detail {

class WordReader {
 public:
  static constexpr std::size_t max_word_bytes = 256;
  static constexpr std::size_t max_peek_bytes = 4096;
  /// A line ends with LF, CR LF or CR.
  enum class Token : std::uint8_t { word, line_end, end };

  explicit WordReader(const std::filesystem::path& path);

  Token next();
  /// The latest word. It is empty if that can't have a row.
  std::string_view word() const { return word_; }
  /// The same, as the file spells it.
  std::string_view written() const { return written_; }
  /// Counted from 1.
  std::int64_t line() const { return line_; }

  /// The start of what is left of this line, as bytes. It is valid until `next` or `peek` is called.
  std::string_view peek();
  /// Passes over some of those.
  void skip(std::size_t bytes) { at_ += bytes; }

  /// Of all words so far.
  std::uint64_t hash() const { return hash_; }
  /// A line for each kind of thing that was skipped.
  std::string warnings() const;

 private:
  /// How often something was found, and where first.
  struct Finding {
    std::uint64_t count = 0;
    std::int64_t line = 0;

    void add(std::int64_t here) { line = count++ == 0 ? here : line; }
  };

  /// Makes `bytes` available, or as many as are left. False if none is.
  bool fill(std::size_t bytes) { return end_ - at_ >= bytes || refill(); }
  bool refill();
  /// The bytes of the next character if a word can start with it, or go on with it, and otherwise 0.
  std::size_t word_character(bool inside_word) const;
  void read_word();
  void skip_separator();
  void require_few_strays(std::uint64_t allowance) const;

  InputStream stream_;
  std::vector<char> buffer_;
  std::size_t at_ = 0;
  std::size_t end_ = 0;
  std::int64_t line_ = 1;
  std::string written_;
  std::string word_;
  std::uint64_t hash_ = 0;
  Finding strays_;
  Finding long_words_;
};

}  // namespace tensact::detail

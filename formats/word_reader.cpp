#include "formats/word_reader.hpp"

#include <utf8proc.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{256} << 10;
constexpr std::size_t max_character_bytes = 4;
constexpr std::uint64_t bytes_per_stray = 10'000;
/// Until the end of the file shows their share, this many more are let through.
constexpr std::uint64_t early_strays = 10'000;

constexpr bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

constexpr bool is_ascii_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// The size of the first character, or 0 if it is not UTF-8.
std::size_t decode(std::string_view text, utf8proc_int32_t& character) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes, std::ssize(text), &character), 0);
}

bool belongs_in_word(utf8proc_int32_t character, bool inside_word) {
  constexpr utf8proc_int32_t zero_width_space = 0x200B;
  const utf8proc_category_t category = utf8proc_category(character);
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) return true;
  if (category == UTF8PROC_CATEGORY_ND) return true;
  // Format characters are such as the soft hyphen, and the joiners of Persian and the Indic scripts.
  const bool is_mark = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
  return inside_word && (is_mark || (category == UTF8PROC_CATEGORY_CF && character != zero_width_space));
}

/// Lower case, composed, and without invisible characters.
void normalize(std::string_view written, std::string& word) {
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_IGNORE);
  const auto lower = [](utf8proc_int32_t character, void* /*data*/) { return utf8proc_tolower(character); };
  // No character decomposes into more than twice as many as it has bytes.
  std::array<utf8proc_int32_t, 2 * WordReader::max_word_bytes + 1> characters;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(written.data());
  const utf8proc_ssize_t count = utf8proc_decompose_custom(bytes, std::ssize(written), characters.data(),
                                                           std::ssize(characters) - 1, options, lower, nullptr);
  const bool fits = count > 0 && count < std::ssize(characters);
  const utf8proc_ssize_t size = fits ? utf8proc_reencode(characters.data(), count, options) : 0;
  word.assign(reinterpret_cast<const char*>(characters.data()), std::max<utf8proc_ssize_t>(size, 0));
}

}  // namespace

WordReader::WordReader(const std::filesystem::path& path) : stream_(path), buffer_(buffer_bytes) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const std::string_view start = peek();
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    fail("{}: this is UTF-16 or UTF-32; convert it to UTF-8, as with iconv", path.string());
  }
  if (start.starts_with(byte_order_mark)) skip(byte_order_mark.size());
}

bool WordReader::refill() {
  std::memmove(buffer_.data(), buffer_.data() + at_, end_ - at_);
  end_ -= std::exchange(at_, 0);
  end_ += stream_.read(std::as_writable_bytes(std::span(buffer_).subspan(end_)));
  return end_ > 0;
}

std::string_view WordReader::peek() {
  fill(max_peek_bytes);
  const std::string_view ahead(buffer_.data() + at_, std::min(end_ - at_, max_peek_bytes));
  return ahead.substr(0, ahead.find_first_of("\r\n"));
}

WordReader::Token WordReader::next() {
  while (fill(max_character_bytes)) {
    const char byte = buffer_[at_];
    if (byte == '\n' || byte == '\r') {
      at_ += byte == '\r' && at_ + 1 < end_ && buffer_[at_ + 1] == '\n' ? 2 : 1;
      ++line_;
      return Token::line_end;
    }
    if (word_character(false) != 0) {
      read_word();
      return Token::word;
    }
    skip_separator();
  }
  require_few_strays(0);
  return Token::end;
}

std::size_t WordReader::word_character(bool inside_word) const {
  if (is_ascii(buffer_[at_])) return is_ascii_word_character(buffer_[at_]) ? 1 : 0;
  utf8proc_int32_t character = 0;
  const std::size_t size = decode({&buffer_[at_], end_ - at_}, character);
  return size != 0 && belongs_in_word(character, inside_word) ? size : 0;
}

void WordReader::skip_separator() {
  utf8proc_int32_t character = static_cast<unsigned char>(buffer_[at_]);
  const std::size_t size = is_ascii(buffer_[at_]) ? 1 : decode({&buffer_[at_], end_ - at_}, character);
  at_ += std::max<std::size_t>(size, 1);
  if (size != 0 && character != 0) return;
  strays_.add(line_);
  require_few_strays(early_strays);
}

void WordReader::read_word() {
  written_.clear();
  while (fill(max_character_bytes)) {
    const char* const first = &buffer_[at_];
    const char* const last = buffer_.data() + end_;
    auto size = static_cast<std::size_t>(std::find_if_not(first, last, is_ascii_word_character) - first);
    if (size == 0) size = word_character(true);
    if (size == 0) break;
    if (written_.size() <= max_word_bytes) written_.append(first, size);
    at_ += size;
  }
  if (written_.size() > max_word_bytes) {
    long_words_.add(line_);
    written_.clear();
  }
  if (std::ranges::all_of(written_, is_ascii)) {
    word_ = written_;
    for (char& c : word_) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  } else {
    normalize(written_, word_);
  }
  hash_ = XXH3_64bits_withSeed(word_.data(), word_.size(), hash_);
}

void WordReader::require_few_strays(std::uint64_t allowance) const {
  if (strays_.count <= allowance + stream_.position() / bytes_per_stray) return;
  fail("{}:{}: this is not UTF-8 text, at {} of its first {} bytes; convert it, as with iconv", stream_.path().string(),
       strays_.line, strays_.count, stream_.position() - (end_ - at_));
}

std::string WordReader::warnings() const {
  std::string text;
  const auto warn = [&](const Finding& finding, std::string_view what) {
    if (finding.count == 0) return;
    text += fmt::format("{}:{}: warning: {} ({} in all)\n", stream_.path().string(), finding.line, what, finding.count);
  };
  warn(strays_, "a byte that is not UTF-8 text counts as a space");
  warn(long_words_, fmt::format("a word of more than {} bytes gets no row", max_word_bytes));
  return text;
}

}  // namespace tensact::detail

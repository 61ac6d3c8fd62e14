#include "formats/npy.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "formats/load_report.hpp"
#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

constexpr std::size_t version_bytes = 2;
constexpr std::uint32_t max_header_bytes = std::uint32_t{1} << 20;
constexpr std::size_t alignment = 64;

/// Reads the few forms of Python literal that NumPy writes.
class HeaderParser {
 public:
  HeaderParser(const File& file, std::uint64_t offset, std::string_view text)
      : file_(file), end_(offset + text.size()), rest_(text) {}

  RawArray parse() {
    RawArray array{.offset = end_};
    std::set<std::string_view> keys;
    expect("{");
    while (!take("}")) {
      const std::string_view key = string();
      if (!keys.insert(key).second) refuse(fmt::format("{} is there twice", excerpt(key)));
      expect(":");
      parse_value(key, array);
      if (!take(",") && !rest_.starts_with('}')) refuse("expected , or }");
    }
    skip_spaces();
    if (!rest_.empty()) refuse("expected the end of the header");
    if (keys.size() < 3) refuse("expected the keys descr, fortran_order and shape");
    return array;
  }

 private:
  void parse_value(std::string_view key, RawArray& array) {
    if (key == "descr") {
      parse_type(array);
    } else if (key == "shape") {
      array.shape = shape();
    } else if (key == "fortran_order") {
      array.fortran_order = take("True");
      if (!array.fortran_order) expect("False");
    } else {
      refuse(fmt::format("{} is not a known key", excerpt(key)));
    }
  }

  void parse_type(RawArray& array) {
    if (take("[")) refuse("an array of records can't be read; save one of its fields");
    const std::string_view descr = string();
    std::string_view name = descr;
    if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
    const auto type = std::ranges::find(stored_types(), name, &StoredType::npy_name);
    if (name.empty() || type == stored_types().end()) {
      refuse(fmt::format("{} is not one of the supported types: f2, f4, f8, i1, i2, i4, i8, u1, u2, u4, b1",
                         excerpt(descr)));
    }
    array.type = &*type;
    array.big_endian = descr.starts_with('>') && type->bytes > 1;
  }

  Shape shape() {
    std::vector<std::int64_t> sizes;
    expect("(");
    while (!take(")")) {
      std::int64_t& size = sizes.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{} || size < 0) refuse("expected a size from 0 to 2^63 - 1");
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 marks long integers.
      if (!take(",") && !rest_.starts_with(')')) refuse("expected , or )");
    }
    try {
      const Shape shape(sizes);
      shape.elements();
      return shape;
    } catch (const InvalidArgument& error) {
      refuse(error.what());
    }
  }

  std::string_view string() {
    const char quote = take("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t size = rest_.find(quote);
    if (size == std::string_view::npos) refuse("the string has no end");
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size + 1);
    return text;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(fmt::format("expected {}", token));
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail("{}: in the .npy header, at byte {}: {}", file_.path().string(), end_ - rest_.size(), problem);
  }

  const File& file_;
  std::uint64_t end_;
  std::string_view rest_;
};

std::string header_part(const File& file, std::uint64_t offset, std::size_t size) {
  if (offset + size > file.size()) {
    fail<DataLoss>("{}: ends at byte {}, inside the .npy header; is the file cut short?", file.path().string(),
                   file.size());
  }
  std::string part(size, '\0');
  file.read(offset, std::as_writable_bytes(std::span(part)));
  return part;
}

}  // namespace

RawArray locate_npy_array(const File& file) {
  const std::string name = file.path();
  if (!npy_magic.starts_with(header_part(file, 0, std::min<std::uint64_t>(npy_magic.size(), file.size())))) {
    fail("{}: not a .npy file: bytes 0 to 5 are not \\x93NUMPY", name);
  }
  const std::string version = header_part(file, npy_magic.size(), version_bytes);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    fail("{}: bytes 6 and 7 give .npy version {}.{}, and only 1.0, 2.0 and 3.0 are known", name,
         static_cast<unsigned char>(version[0]), static_cast<unsigned char>(version[1]));
  }
  const std::string size = header_part(file, npy_magic.size() + version_bytes, version[0] == 1 ? 2 : 4);
  std::uint32_t header_bytes = 0;
  std::ranges::copy(size, reinterpret_cast<char*>(&header_bytes));
  if (header_bytes > max_header_bytes) {
    fail("{}: byte 8 gives a header of {} bytes, and the limit is {}", name, header_bytes, max_header_bytes);
  }
  const std::uint64_t start = npy_magic.size() + version_bytes + size.size();
  const std::string header = header_part(file, start, header_bytes);
  const RawArray array = HeaderParser(file, start, header).parse();
  const std::uint64_t end = array.offset + array.bytes();
  if (end != file.size()) {
    fail<DataLoss>("{}: the elements of shape {} end at byte {}, but the file at byte {}{}", name,
                   to_string(array.shape), end, file.size(), end > file.size() ? "; is it cut short?" : "");
  }
  return array;
}

NpyHeader read_npy_header(const std::filesystem::path& path) {
  const RawArray array = locate_npy_array(File::open(path));
  if (array.big_endian || array.type->widen != nullptr) {
    fail("{}: elements of type {}{} can't be used here; save the array with astype(\"{}\")", path.string(),
         array.big_endian ? '>' : '<', array.type->npy_name, to_string(array.type->dtype));
  }
  return {array.spec(), array.fortran_order, static_cast<std::int64_t>(array.offset)};
}

std::string npy_header_bytes(const Spec& spec) {
  std::string sizes;
  for (const std::int64_t size : spec.shape) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  if (spec.shape.rank() == 1) sizes += ',';
  const StoredType& type = stored_types()[static_cast<std::size_t>(spec.dtype)];
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 type.bytes == 1 ? '|' : '<', type.npy_name, sizes);
  constexpr std::size_t prefix_bytes = npy_magic.size() + version_bytes + sizeof(std::uint16_t);
  while ((prefix_bytes + dict.size() + 1) % alignment != 0) dict += ' ';
  dict += '\n';
  const std::string version_and_size{1, 0, static_cast<char>(dict.size() % 256), static_cast<char>(dict.size() / 256)};
  return std::string(npy_magic) + version_and_size + dict;
}

}  // namespace tensact::detail

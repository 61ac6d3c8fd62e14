#include "text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <sstream>

namespace tensact::console {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

bool is_harmless(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool is_control = code < 0x20 || within(0x7F, 0x9F);
  const bool changes_layout = within(0x2028, 0x202E) || within(0x2066, 0x2069);
  const bool is_character = !within(0xD800, 0xDFFF) && code <= 0x10FFFF;
  return is_character && !is_control && !changes_layout;
}

/// The bytes of the first character of `text`, or 0 if it must not be shown.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return is_harmless(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = (code << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> smallest_of_length{0, 0, 0x80, 0x800, 0x10000};
  return code >= smallest_of_length.at(length) && is_harmless(code) ? length : 0;
}

std::size_t width_of(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation); }

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = harmless_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string byte_size(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} TiB", bytes / 1024);
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) result += separator;
    result += parts[i];
  }
  return result;
}

std::string wrapped(std::string_view text, std::size_t width) {
  std::string result;
  std::string line;
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    if (!line.empty() && width_of(line) + 1 + width_of(word) > width) {
      result += line + '\n';
      line.clear();
    }
    line += (line.empty() ? "" : " ") + word;
  }
  return result + line + '\n';
}

std::string to_text(const Table& table) {
  std::vector<std::vector<std::string>> lines(1);
  for (const Table::Column& column : table.columns) {
    lines.front().push_back(column.title);
  }
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());

  std::vector<std::size_t> widths(table.columns.size());
  for (auto& cells : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      cells.at(i) = printable(cells.at(i));
      widths[i] = std::max(widths[i], width_of(cells[i]));
    }
  }

  std::string result;
  for (auto& cells : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::size_t place = table.columns[i].align == Table::Align::left ? cells[i].size() : 0;
      cells[i].insert(place, widths[i] - width_of(cells[i]), ' ');
    }
    const std::string line = joined(cells, "  ");
    result += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return result;
}

}  // namespace tensact::console

// Text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensact::console {

/// `text` as one line of valid UTF-8 that can't steer a terminal. Control characters, marks that break or reorder a
/// line, and bytes that are not UTF-8 become `\xNN`.
std::string printable(std::string_view text);

/// "512 B", "2.0 MiB"
std::string byte_size(double bytes);

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// `text`, broken between words into lines that each end with a newline.
std::string wrapped(std::string_view text, std::size_t width);

struct Table {
  enum class Align : std::uint8_t { left, right };
  struct Column {
    std::string title;
    Align align = Align::left;
  };

  std::vector<Column> columns;
  /// Each has a cell for every column.
  std::vector<std::vector<std::string>> rows;
};

/// The titles and the rows, made printable, in aligned columns.
std::string to_text(const Table& table);

}  // namespace tensact::console

#include "formats/data/stray_quotes.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "formats/data/cells.hpp"

namespace tensact::detail::tabular {
namespace {

using Cells = std::vector<std::string_view>;

Cells split(std::string_view text, char separator) {
  Cells parts;
  for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

/// How many numbers of `line` stand where `row` has one, but for `column`. -1 if one stands opposite text.
std::int64_t agreeing_numbers(const Cells& line, const Cells& row, std::size_t column) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < row.size(); ++i) {
    const Reading ours = read_text(trimmed(line[i]));
    const Reading theirs = read_text(row[i]);
    if (i == column || ours.is_empty() || theirs.is_empty()) continue;
    if (ours.is_text != theirs.is_text) return -1;
    if (ours.is_number()) ++count;
  }
  return count;
}

}  // namespace

std::int64_t rows_swallowed_by(const CsvReader& reader, std::size_t column) {
  const Cells& row = reader.cells();
  const std::string_view cell = reader.untrimmed(column);
  const Cells lines = split(cell, '\n');
  if (lines.size() < 2 || row.size() < 2) return 0;
  const auto position = row.begin() + static_cast<std::ptrdiff_t>(column);
  bool has_numbers = false;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    Cells line = split(lines[i], reader.delimiter());
    if (i == 0) line.insert(line.begin(), row.begin(), position);
    if (i + 1 == lines.size()) line.insert(line.end(), position + 1, row.end());
    if (line.size() == 1 && trimmed(line[0]).empty() && i > 0 && i + 1 < lines.size()) continue;
    const std::int64_t numbers = line.size() == row.size() ? agreeing_numbers(line, row, column) : -1;
    if (numbers < 0) return 0;
    has_numbers = has_numbers || numbers > 0;
  }
  // Without numbers to go by, the lines may be prose, which has spaces after its commas, and no tabs.
  const bool may_be_prose =
      reader.delimiter() != '\t' && (std::ranges::count(cell, reader.delimiter()) < 2 ||
                                     cell.find(std::string{reader.delimiter(), ' '}) != std::string::npos);
  return has_numbers || !may_be_prose ? std::ssize(lines) - 1 : 0;
}

}  // namespace tensact::detail::tabular

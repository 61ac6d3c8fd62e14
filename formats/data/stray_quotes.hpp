// Tells a cell of several lines from rows that lie between two stray quotes, such as a ditto mark and an inch mark.
#pragma once

#include <cstdint>

#include "formats/data/csv_reader.hpp"

namespace tensact::detail::tabular {

/// How many further rows the reader's row would be if the quotes around this cell were plain text. It is 0 unless each
/// would be as wide as this row, and have its numbers in the same columns.
std::int64_t rows_swallowed_by(const CsvReader& reader, std::size_t column);

}  // namespace tensact::detail::tabular

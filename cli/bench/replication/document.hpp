// A report that can be shown on a terminal and as a web page.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/console/text.hpp"
#include "history.hpp"

namespace tensact::bench {

struct Axis {
  enum class Scale : std::uint8_t { linear, whole_numbers, logarithmic };

  std::string label;
  Scale scale = Scale::linear;
};

struct Series {
  /// A guide is a thin grey line to read the others against.
  enum class Style : std::uint8_t { line, marked_line, marks, guide };

  std::string label;
  /// Those that the axes can't show, such as NaN, are left out.
  std::vector<Point> points;
  Style style = Style::line;
};

struct Plot {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

struct Section {
  std::string title;
  bool is_simulated = false;
  std::vector<std::string> paragraphs;
  /// Left out if it has no rows.
  console::Table table;
  std::vector<Plot> plots;
};

/// Every string in it is plain text, and may come from the user.
struct Document {
  std::string title;
  std::vector<Section> sections;
};

/// Without the plots.
std::string to_text(const Document& document);

/// One page that needs no other file and has no script.
std::string to_html(const Document& document);
/// A `<figure>` for that page. Series differ in dashes and marks as well as in colour.
std::string to_html(const Plot& plot);

/// Safe in an element and in a quoted attribute.
std::string html_escaped(std::string_view text);

}  // namespace tensact::bench

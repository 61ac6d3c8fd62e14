#include "document.hpp"

#include <fmt/core.h>

namespace tensact::bench {
namespace {

using console::Table;

// The colours of the series are Okabe and Ito's, which people with any common colour blindness can tell apart.
constexpr std::string_view style_sheet = R"css(
:root { color-scheme: light dark; --page: #fff; --ink: #1b1f24; --faint: #59626d; --rule: #dfe3e8; --tint: #fdf3dc;
  --c0: #d55e00; --c1: #e69f00; --c2: #0072b2; --c3: #009e73; --c4: #cc79a7; --c5: #56b4e9; --c6: var(--ink); }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171b; --ink: #e6e9ed; --faint: #a2abb6; --rule: #30363e; --tint: #45381a;
    --c1: #f0e442; --c2: #56b4e9; --c5: #3d86c6; }
}
body { background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; margin: 0; }
main { max-width: 68rem; margin: 0 auto; padding: 1.5rem 1rem 4rem; }
h1, h2, p, figcaption, li { overflow-wrap: anywhere; }
h1 { font-size: 1.7rem; margin: .5rem 0; }
h2 { font-size: 1.2rem; margin: 2.2rem 0 .6rem; padding-top: 1rem; border-top: 1px solid var(--rule); }
p { max-width: 52rem; margin: .6rem 0; }
mark { background: var(--tint); color: var(--ink); border-radius: .3rem; font-size: .8rem; padding: .15rem .5rem;
  vertical-align: middle; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid var(--rule); padding: .3rem .6rem; text-align: left; white-space: nowrap; }
th { color: var(--faint); font-weight: 600; }
.number { text-align: right; }
.plots { display: grid; gap: 1.5rem 2rem; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }
figure { margin: .5rem 0 0; }
figcaption { font-size: .92rem; font-weight: 600; }
figure > svg { display: block; width: 100%; }
figure ul { display: flex; flex-wrap: wrap; font-size: .82rem; gap: .1rem 1rem; list-style: none; margin: .2rem 0 0;
  padding: 0 0 0 11%; }
li svg { margin-right: .35rem; vertical-align: middle; }
text { fill: var(--faint); font-size: 12px; }
.grid { stroke: var(--rule); }
polyline { fill: none; stroke: currentColor; stroke-linejoin: round; stroke-width: 2; }
path { fill: none; stroke: currentColor; stroke-width: 1.6; }
.guide polyline { stroke: var(--faint); stroke-width: 1; }
)css";

std::string row_html(const Table& table, const std::vector<std::string>& cells, std::string_view tag) {
  std::string html = "<tr>";
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const bool is_number = table.columns.at(i).align == Table::Align::right;
    html += fmt::format("<{0}{1}>{2}</{0}>", tag, is_number ? R"( class="number")" : "", html_escaped(cells[i]));
  }
  return html + "</tr>\n";
}

std::string table_html(const Table& table) {
  std::vector<std::string> titles(table.columns.size());
  std::ranges::transform(table.columns, titles.begin(), &Table::Column::title);
  std::string rows = row_html(table, titles, "th");
  for (const auto& cells : table.rows) {
    rows += row_html(table, cells, "td");
  }
  return fmt::format("<div class=\"table\"><table>\n{}</table></div>\n", rows);
}

std::string section_html(const Section& section) {
  std::string html = fmt::format("<section>\n<h2>{}{}</h2>\n", html_escaped(section.title),
                                 section.is_simulated ? " <mark>simulated</mark>" : "");
  for (const std::string& paragraph : section.paragraphs) {
    html += fmt::format("<p>{}</p>\n", html_escaped(paragraph));
  }
  if (!section.table.rows.empty()) html += table_html(section.table);
  html += "<div class=\"plots\">\n";
  for (const Plot& plot : section.plots) {
    html += to_html(plot);
  }
  return html + "</div>\n</section>\n";
}

}  // namespace

std::string html_escaped(std::string_view text) {
  std::string result;
  for (const char character : console::printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(character) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(character)) : std::string(1, character);
  }
  return result;
}

std::string to_text(const Document& document) {
  std::string text = console::printable(document.title) + '\n';
  for (const Section& section : document.sections) {
    if (section.paragraphs.empty() && section.table.rows.empty()) continue;
    text += fmt::format("\n== {}{}\n", console::printable(section.title), section.is_simulated ? " [SIMULATED]" : "");
    std::vector<std::string> blocks(section.paragraphs.size());
    std::ranges::transform(section.paragraphs, blocks.begin(), [](const std::string& paragraph) {
      return console::wrapped(console::printable(paragraph), 100);
    });
    if (!section.table.rows.empty()) blocks.push_back(to_text(section.table));
    text += console::joined(blocks, "\n");
  }
  return text;
}

std::string to_html(const Document& document) {
  std::string sections;
  for (const Section& section : document.sections) {
    sections += section_html(section);
  }
  return fmt::format(R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
<main>
<h1>{0}</h1>
{2}</main>
</html>
)html",
                     html_escaped(document.title), style_sheet, sections);
}

}  // namespace tensact::bench

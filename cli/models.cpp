#include "models.hpp"

#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <tensact/deploy/export.hpp>

#include "console/program.hpp"
#include "console/text.hpp"

namespace tensact::cli {
namespace {

using console::printable;
using console::Table;

void print_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::cerr << "tensact: " + printable(note) + '\n';
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t most = 10;
  if (std::ssize(names) <= most) return console::joined(names);
  return console::joined({names.begin(), names.begin() + most}) + ", ...";
}

std::string arrays_text(const ModelInfo& info) {
  Table table{.columns = {{"role"}, {"name"}, {"type"}, {"shape"}}};
  for (const auto& [role, arrays] :
       {std::pair{"input", &info.inputs}, {"output", &info.outputs}, {"variable", &info.variables}}) {
    for (const auto& [name, dtype, shape] : *arrays) {
      table.rows.push_back({role, name, to_string(dtype), to_string(shape)});
    }
  }
  return to_text(table);
}

std::string use_of(const MappedColumn& column) {
  using enum MappedColumn::Kind;
  if (column.kind == number) return fmt::format("number, less {:.6g}, over {:.6g}", column.mean, column.scale);
  if (column.kind == category) {
    return fmt::format("one of {}: {}", column.categories.size(), first_few(column.categories));
  }
  return column.kind == label ? "the label" : "ignored";
}

std::string columns_text(const Mapping& mapping) {
  constexpr std::size_t most_listed = 40;
  const std::vector<MappedColumn>& columns = mapping.columns();
  if (columns.size() > most_listed) {
    return fmt::format("{} columns, which --json lists, become {} features\n", columns.size(), mapping.features());
  }
  Table table{.columns = {{"column"}, {"taken as"}}};
  for (const MappedColumn& column : columns) {
    table.rows.push_back({column.name.empty() ? std::to_string(table.rows.size()) : column.name, use_of(column)});
  }
  return to_text(table);
}

}  // namespace

void export_from(const std::filesystem::path& source, const std::filesystem::path& model_dir,
                 const ExportOptions& options) {
  const RunExport result = export_run(source, model_dir, options);
  print_notes(result.notes);
  std::cout << "wrote " << printable((model_dir / "model.safetensors").native())
            << (result.has_graph ? " and model.json" : "") << " from " << printable(result.weights.checkpoint.native())
            << '\n';
}

void predict(const PredictFlags& flags) {
  const Predictor predictor(flags.model_dir, flags.executor);
  const FileResult result = write_predictions(predictor, flags.data, std::cout, flags.options);
  print_notes(result.notes);
  if (!flags.options.output.empty()) {
    print_notes({fmt::format("wrote {} predictions to {}", result.rows, flags.options.output.native())});
  }
}

std::string model_report(const std::filesystem::path& model_dir, bool as_json) {
  const Predictor predictor(model_dir, {.threads = 1});
  const ModelInfo& info = predictor.info();
  if (as_json) {
    console::Json report = console::Json::parse(to_json(info));
    report["path"] = model_dir.string();
    return console::to_line(report);
  }
  std::string text =
      fmt::format("{}: model, format {}, verified\n", printable(model_dir.native()), info.format_version);
  if (!info.classes.empty()) {
    text += fmt::format("{} classes: {}\n", info.classes.size(), printable(first_few(info.classes)));
  }
  if (info.vocabulary) text += fmt::format("it reads lines of text, and knows {} words\n", info.vocabulary->size());
  text += '\n' + arrays_text(info);
  return info.mapping ? text + '\n' + columns_text(*info.mapping) : text;
}

}  // namespace tensact::cli

#include "reports.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <tensact/coordinator/status.hpp>
#include <tensact/formats/checkpoint.hpp>
#include <tensact/formats/idx.hpp>
#include <tensact/formats/tables.hpp>
#include <tensact/ops/error.hpp>

#include "console/program.hpp"
#include "console/text.hpp"
#include "models.hpp"

namespace tensact::cli {
namespace {

using console::Json;
using console::printable;
using console::Table;
constexpr auto right = Table::Align::right;

std::vector<std::int64_t> sizes_of(const Shape& shape) { return {shape.begin(), shape.end()}; }

Json json_of(const JobStatus& status) {
  Json tasks = Json::array();
  for (const JobStatus::Task& task : status.tasks) {
    tasks.push_back({{"role", task.role},
                     {"index", task.index},
                     {"pid", task.pid},
                     {"address", task.address},
                     {"state", task.state},
                     {"waits_for", task.waits_for}});
  }
  return {{"step", status.step}, {"running", status.running}, {"generation", status.generation}, {"tasks", tasks}};
}

std::string text_of(const JobStatus& status) {
  Table tasks{.columns = {{"task"}, {"pid", right}, {"address"}, {"state"}, {"waits for"}}};
  for (const JobStatus::Task& task : status.tasks) {
    tasks.rows.push_back({fmt::format("{}:{}", task.role, task.index), task.pid == 0 ? "-" : std::to_string(task.pid),
                          task.address, task.state, task.waits_for});
  }
  return fmt::format("{} at step {}, generation {}\n\n{}", status.running ? "running" : "ended", status.step,
                     status.generation, to_text(tasks));
}

Json json_of(const std::optional<CheckpointInfo::Progress>& progress) {
  if (!progress) return nullptr;
  return {{"step", progress->step},
          {"examples", progress->examples},
          {"epoch", progress->epoch},
          {"next_batch", progress->next_batch},
          {"open_batches", progress->open_batches}};
}

Json json_of(const CheckpointInfo& info, const std::vector<std::string>& kept) {
  Json variables = Json::array();
  for (const CheckpointInfo::Variable& variable : info.variables) {
    variables.push_back({{"name", variable.name},
                         {"dtype", to_string(variable.dtype)},
                         {"shape", sizes_of(variable.shape)},
                         {"updates", variable.updates},
                         {"slots", variable.slots},
                         {"pieces", variable.pieces}});
  }
  Json files = Json::array();
  for (const CheckpointInfo::File& file : info.files) {
    files.push_back({{"name", file.name}, {"bytes", file.bytes}});
  }
  return {{"kind", "checkpoint"},
          {"path", info.path.string()},
          {"format_version", info.format_version},
          {"progress", json_of(info.progress)},
          {"metrics", info.metrics},
          {"variables", variables},
          {"files", files},
          {"checkpoints", kept}};
}

std::string text_of(const CheckpointInfo& info, const std::vector<std::string>& kept) {
  std::string text =
      fmt::format("{}: checkpoint, format {}, verified\n", printable(info.path.native()), info.format_version);
  if (!kept.empty()) text += fmt::format("the run keeps {}\n", printable(console::joined(kept)));
  if (const auto& progress = info.progress) {
    text +=
        fmt::format("step {}, {} examples; next is batch {} of epoch {}, with {} earlier ones open\n", progress->step,
                    progress->examples, progress->next_batch, progress->epoch, progress->open_batches);
  }
  for (const auto& [name, value] : info.metrics) {
    text += fmt::format("{} {:.5g}\n", printable(name), value);
  }

  Table variables{.columns = {{"variable"}, {"type"}, {"shape"}, {"updates", right}, {"pieces", right}, {"slots"}}};
  for (const CheckpointInfo::Variable& variable : info.variables) {
    variables.rows.push_back({variable.name, to_string(variable.dtype), to_string(variable.shape),
                              std::to_string(variable.updates), std::to_string(variable.pieces),
                              console::joined(variable.slots)});
  }
  Table files{.columns = {{"file"}, {"size", right}}};
  for (const CheckpointInfo::File& file : info.files) {
    files.rows.push_back({file.name, console::byte_size(static_cast<double>(file.bytes))});
  }
  return fmt::format("{}\n{}\n{}", text, to_text(variables), to_text(files));
}

std::string checkpoint_report(const std::filesystem::path& directory, bool as_json) {
  const CheckpointInfo info = inspect_checkpoint(directory);
  std::vector<std::string> kept;
  for (const std::filesystem::path& checkpoint : list_checkpoints(directory)) {
    kept.push_back(checkpoint.filename());
  }
  return as_json ? console::to_line(json_of(info, kept)) : text_of(info, kept);
}

std::string idx_report(const std::filesystem::path& file, bool as_json) {
  const Tensor array = read_idx(file);
  const std::string dtype = to_string(array.dtype());
  const std::string crc = fmt::format("{:08x}", idx_checksum(file));
  if (as_json) {
    return console::to_line({{"kind", "idx"},
                             {"path", file.string()},
                             {"dtype", dtype},
                             {"shape", sizes_of(array.shape())},
                             {"crc32", crc}});
  }
  return fmt::format("{}: IDX array, {} {}, {}, CRC-32 {}, verified\n", printable(file.native()), dtype,
                     to_string(array.shape()), console::byte_size(static_cast<double>(array.bytes().size())), crc);
}

Json json_of(const std::filesystem::path& file, const TableInfo& info) {
  Json result{{"kind", info.format}, {"path", file.string()}, {"gzipped", info.gzipped}};
  Json tensors = Json::array();
  for (const TableInfo::Array& array : info.arrays) {
    tensors.push_back({{"name", array.name}, {"dtype", to_string(array.dtype)}, {"shape", sizes_of(array.shape)}});
    if (!array.unreadable_type.empty()) {
      tensors.back().update({{"dtype", nullptr}, {"stored_as", array.unreadable_type}});
    }
  }
  if (tensors.size() == 1) result.update({{"dtype", tensors[0]["dtype"]}, {"shape", tensors[0]["shape"]}});
  if (info.format == "safetensors") {
    result["tensors"] = tensors;
  } else if (info.format != "npy") {
    result.update({{"first_words", info.first_words}, {"repeated_words", info.repeated_words}});
  }
  return result;
}

std::string text_of(const std::filesystem::path& file, const TableInfo& info) {
  const auto memory = [](const TableInfo::Array& array) {
    return console::byte_size(static_cast<double>(array.shape.elements()) * static_cast<double>(size_of(array.dtype)));
  };
  std::string text = fmt::format("{}: {}{}", printable(file.native()), info.format, info.gzipped ? ", gzipped" : "");
  if (info.format == "safetensors") {
    Table tensors{.columns = {{"tensor"}, {"read as"}, {"shape"}, {"in memory", right}}};
    for (const TableInfo::Array& array : info.arrays) {
      const bool readable = array.unreadable_type.empty();
      tensors.rows.push_back({array.name, readable ? to_string(array.dtype) : "can't read " + array.unreadable_type,
                              to_string(array.shape), readable ? memory(array) : ""});
    }
    return fmt::format("{}, verified\n\n{}", text, to_text(tensors));
  }
  const TableInfo::Array& array = info.arrays.front();
  text += fmt::format(", read as {} {}, {} in memory, verified\n", to_string(array.dtype), to_string(array.shape),
                      memory(array));
  if (!info.first_words.empty()) text += fmt::format("first words: {}\n", printable(console::joined(info.first_words)));
  if (info.repeated_words > 0) {
    text += fmt::format("entries that repeat a word, and get no row: {}\n", info.repeated_words);
  }
  return text;
}

std::string table_report(const std::filesystem::path& file, bool as_json, const std::string& encoding) {
  const TableInfo info = describe_table(file, encoding);
  return as_json ? console::to_line(json_of(file, info)) : text_of(file, info);
}

}  // namespace

std::string status_report(const std::filesystem::path& run_dir, bool as_json) {
  const JobStatus status = read_status(run_dir);
  return as_json ? console::to_line(json_of(status)) : text_of(status);
}

std::string inspection_report(const std::filesystem::path& path, bool as_json, const std::string& encoding) {
  std::error_code error;
  const std::filesystem::file_status kind = std::filesystem::status(path, error);
  if (error) throw InvalidArgument(fmt::format("{}: {}", path.native(), error.message()));
  if (is_model_directory(path) && list_checkpoints(path).empty()) return model_report(path, as_json);
  if (is_directory(kind)) return checkpoint_report(path, as_json);
  return is_idx_file(path) ? idx_report(path, as_json) : table_report(path, as_json, encoding);
}

}  // namespace tensact::cli

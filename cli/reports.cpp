#include "reports.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <tensact/coordinator/status.hpp>
#include <tensact/formats/checkpoint.hpp>
#include <tensact/formats/idx.hpp>
#include <tensact/ops/error.hpp>

#include "console/program.hpp"
#include "console/text.hpp"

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

}  // namespace

std::string status_report(const std::filesystem::path& run_dir, bool as_json) {
  const JobStatus status = read_status(run_dir);
  return as_json ? console::to_line(json_of(status)) : text_of(status);
}

std::string inspection_report(const std::filesystem::path& path, bool as_json) {
  std::error_code error;
  const std::filesystem::file_status kind = std::filesystem::status(path, error);
  if (error) throw InvalidArgument(fmt::format("{}: {}", path.native(), error.message()));
  return is_directory(kind) ? checkpoint_report(path, as_json) : idx_report(path, as_json);
}

}  // namespace tensact::cli

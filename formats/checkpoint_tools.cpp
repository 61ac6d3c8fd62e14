// Inspecting and exporting checkpoints.
#include <algorithm>
#include <tensact/formats/checkpoint.hpp>

#include "formats/stored_checkpoint.hpp"
#include "ops/failure.hpp"

namespace tensact {
namespace {

using detail::fail;
using detail::Manifest;
using detail::StoredCheckpoint;

/// The checkpoint at `path`, or those of the run there, newest first. There is at least one.
std::vector<std::filesystem::path> checkpoints_at(const std::filesystem::path& path) {
  detail::open_directory(path);  // If this fails, it has the best explanation.
  if (detail::has_manifest(path)) return {path};
  std::vector<std::filesystem::path> checkpoints = list_checkpoints(path);
  if (checkpoints.empty()) {
    fail("{}: no finished checkpoint: there is no {} here or in checkpoints/step-*", path.string(),
         detail::manifest_name);
  }
  std::ranges::reverse(checkpoints);
  return checkpoints;
}

void write_weights(const StoredCheckpoint& checkpoint, const std::filesystem::path& model_dir) {
  const auto& variables = checkpoint.manifest().variables;
  std::map<std::string, Spec> specs;
  for (const auto& [name, variable] : variables) specs.emplace(name, variable.spec);

  detail::create_directories(model_dir);
  detail::SafetensorsWriter writer(model_dir / "model.safetensors", specs);
  for (const std::string& name : writer.order()) {
    const Manifest::Variable& variable = variables.at(name);
    for (const Manifest::Piece& piece : variable.pieces) {
      checkpoint.open(variable, piece, piece.value).for_each_block([&](auto block) { writer.write(block); });
    }
  }
  writer.commit();
}

}  // namespace

CheckpointInfo inspect_checkpoint(const std::filesystem::path& path) {
  const StoredCheckpoint checkpoint(checkpoints_at(path).front());
  checkpoint.verify();

  const Manifest& manifest = checkpoint.manifest();
  CheckpointInfo info{.path = checkpoint.directory(), .format_version = detail::manifest_version};
  if (const auto& training = manifest.training) {
    info.progress = {training->step, training->examples, training->epoch, training->next_batch,
                     std::ssize(training->open_batches)};
    info.metrics = training->metrics;
  }
  for (const auto& [name, variable] : manifest.variables) {
    info.variables.push_back({name, variable.spec.dtype, variable.spec.shape, variable.updates, variable.slots(),
                              std::ssize(variable.pieces)});
  }
  for (const auto& [name, file] : manifest.files) info.files.push_back({name, file.bytes});
  return info;
}

ExportResult export_weights(const std::filesystem::path& source, const std::filesystem::path& model_dir) {
  std::vector<std::string> skipped;
  for (const std::filesystem::path& path : checkpoints_at(source)) {
    std::optional<StoredCheckpoint> checkpoint;
    try {
      checkpoint.emplace(path).verify();
    } catch (const DataLoss& error) {
      skipped.emplace_back(error.what());
      continue;
    }
    write_weights(*checkpoint, model_dir);
    return {path, skipped};
  }
  if (skipped.size() == 1) throw DataLoss(skipped.front());
  fail<DataLoss>("{}: all {} checkpoints are damaged. The newest: {}", source.string(), skipped.size(),
                 skipped.front());
}

}  // namespace tensact

// Inspecting and exporting checkpoints.
#include <algorithm>
#include <tensact/formats/checkpoint.hpp>
#include <tuple>
#include <utility>

#include "formats/stored_checkpoint.hpp"
#include "ops/failure.hpp"
#include "ops/sparse/ids.hpp"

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

/// For a growing table, with the rows that it has.
Spec stored_spec(const Manifest::Variable& variable) {
  if (!detail::is_growing(variable.spec.shape)) return variable.spec;
  std::int64_t rows = 0;
  for (const Manifest::Piece& piece : variable.pieces) rows += piece.lists.at(detail::ShardState::value_list).count;
  return detail::with_rows(variable.spec, rows);
}

enum class Part : std::uint8_t { whole, ids, rows };

/// By bucket and then by id, which is an order that does not depend on the sharding. One piece is in memory at a time.
void write_growing(const StoredCheckpoint& checkpoint, const Spec& table, const Manifest::Piece& piece, Part part,
                   detail::SafetensorsWriter& writer) {
  detail::RowList list(table);
  checkpoint.read_list(table, piece, piece.lists.at(detail::ShardState::value_list), piece.first_row,
                       piece.first_row + piece.rows, list);
  const detail::Positions buckets(table.shape);
  std::vector<std::tuple<std::int64_t, std::int64_t, const std::byte*>> order;
  order.reserve(static_cast<std::size_t>(list.size()));
  for (std::int64_t i = 0; i < list.size(); ++i) order.emplace_back(buckets.of(list.id(i)), list.id(i), list.row(i));
  std::ranges::sort(order);

  constexpr std::size_t portion_bytes = std::size_t{1} << 20;
  const std::size_t row_bytes = detail::row_bytes(table);
  std::vector<std::byte> portion;
  for (const auto& [bucket, id, row] : order) {
    const auto bytes = part == Part::ids ? std::as_bytes(std::span(&id, 1)) : std::span(row, row_bytes);
    portion.insert(portion.end(), bytes.begin(), bytes.end());
    if (portion.size() >= portion_bytes) writer.write(std::exchange(portion, {}));
  }
  writer.write(portion);
}

void write_weights(const StoredCheckpoint& checkpoint, const std::filesystem::path& model_dir) {
  std::map<std::string, Spec> specs;
  std::map<std::string, std::pair<const Manifest::Variable*, Part>> sources;
  const auto include = [&](const std::string& name, const Spec& spec, const Manifest::Variable& variable, Part part) {
    if (!specs.emplace(name, spec).second) fail("\"{}\" names both a variable and a part of a growing table", name);
    sources[name] = {&variable, part};
  };
  for (const auto& [name, variable] : checkpoint.manifest().variables) {
    const Spec spec = stored_spec(variable);
    if (detail::is_growing(variable.spec.shape)) {
      include(name + "/ids", {int64, {spec.shape[0]}}, variable, Part::ids);
      include(name + "/rows", spec, variable, Part::rows);
    } else {
      include(name, spec, variable, Part::whole);
    }
  }

  detail::create_directories(model_dir);
  detail::SafetensorsWriter writer(model_dir / "model.safetensors", specs);
  for (const std::string& name : writer.order()) {
    const auto [variable, part] = sources.at(name);
    for (const Manifest::Piece& piece : variable->pieces) {
      if (part == Part::whole) {
        checkpoint.open(piece, piece.value, detail::with_rows(variable->spec, piece.rows))
            .for_each_block([&](auto block) { writer.write(block); });
      } else {
        write_growing(checkpoint, variable->spec, piece, part, writer);
      }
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
    info.variables.push_back({name, variable.spec.dtype, stored_spec(variable).shape, variable.updates,
                              variable.slots(), std::ssize(variable.pieces)});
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

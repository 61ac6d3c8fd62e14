// Checkpoints, seen from outside a running job.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tensact/ops/shape.hpp>
#include <vector>

namespace tensact {

/// The finished checkpoints in `run_dir/checkpoints`, oldest first. Their content is not checked.
std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& run_dir);

struct CheckpointInfo {
  /// How far the training job had come.
  struct Progress {
    std::int64_t step = 0;
    std::int64_t examples = 0;
    /// The first batch that no worker was given yet.
    std::int64_t epoch = 0;
    std::int64_t next_batch = 0;
    /// How many earlier batches are still to be applied.
    std::int64_t open_batches = 0;
  };
  struct Variable {
    std::string name;
    DType dtype = float32;
    Shape shape;
    std::int64_t updates = 0;
    std::vector<std::string> slots;
    /// How many row ranges it was saved in.
    std::int64_t pieces = 0;
  };
  struct File {
    std::string name;
    std::uint64_t bytes = 0;
  };

  std::filesystem::path path;
  int format_version = 0;
  /// Absent if no training job wrote the checkpoint.
  std::optional<Progress> progress;
  std::map<std::string, double> metrics;
  std::vector<Variable> variables;
  std::vector<File> files;
};

/// Describes a checkpoint, or the newest one of a run directory, after verifying every byte. Damage is a `DataLoss`
/// that names the file.
CheckpointInfo inspect_checkpoint(const std::filesystem::path& path);

struct ExportOptions {
  /// The newest checkpoint, although the run keeps a best one.
  bool last = false;
};

struct ExportResult {
  /// The checkpoint that the weights came from.
  std::filesystem::path checkpoint;
  /// What is wrong with each one that would have come first.
  std::vector<std::string> skipped;
  /// If it was chosen as the best: by what, such as "max:test_accuracy".
  std::string best_by;
};

/// Writes whole variables, without optimizer slots, to `model_dir/model.safetensors`, atomically and in bounded memory.
/// `source` is a checkpoint, or a run directory, of whose undamaged checkpoints the best is used if the run keeps one,
/// and otherwise the newest. The bytes depend on the weights alone, never on how they were sharded. It refuses weights
/// that are not finite, and to replace a file that no export wrote.
ExportResult export_weights(const std::filesystem::path& source, const std::filesystem::path& model_dir,
                            const ExportOptions& options = {});

}  // namespace tensact

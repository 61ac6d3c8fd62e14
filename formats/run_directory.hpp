// Where a run keeps its checkpoints.
#pragma once

#include <cstdint>
#include <filesystem>

namespace tensact::detail {

/// `RUN_DIR/checkpoints/step-000000123`
std::filesystem::path checkpoint_directory(const std::filesystem::path& run_dir, std::int64_t step);

/// Removes the manifest, durably, and then the shard files, so that a crash leaves no torn checkpoint. It also clears
/// an unfinished one. Files that are not a checkpoint's stay, and their directory with them.
void remove_checkpoint(const std::filesystem::path& directory);

}  // namespace tensact::detail

// The files of a run directory, apart from checkpoints and logs.
#pragma once

#include <filesystem>
#include <tensact/coordinator/status.hpp>
#include <tensact/coordinator/training.hpp>

#include "coordinator/file_lock.hpp"
#include "coordinator/protocol/messages.hpp"

namespace tensact::detail {

/// Held for as long as a job runs, by the process that the user started. Throws if another job has the directory.
FileLock lock_for_job(const std::filesystem::path& run_dir);
/// Held by the chief, so that it never overlaps with the one before it.
FileLock lock_for_chief(const std::filesystem::path& run_dir);

/// Records which job the directory is for or, once it has a checkpoint, refuses any other. A resumed job gets its
/// `batches_per_step` back.
void adopt_run_directory(const std::filesystem::path& run_dir, const Model& model, Replication& replication);

/// 0 if none was stored.
protocol::Generation read_generation(const std::filesystem::path& directory);
void write_generation(const std::filesystem::path& directory, protocol::Generation generation);

void write_status(const std::filesystem::path& directory, const JobStatus& status);

}  // namespace tensact::detail

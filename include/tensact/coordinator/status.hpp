// A job, seen through its run directory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tensact {

struct JobStatus {
  struct Task {
    /// "chief", "worker" or "ps".
    std::string role;
    int index = 0;
    /// 0 for a task that has never joined.
    std::int64_t pid = 0;
    std::string address;
    std::string state;
    /// Empty if nothing.
    std::string waits_for;

    friend bool operator==(const Task&, const Task&) = default;
  };

  /// If not, this is how the job ended, and every task's state is "exited".
  bool running = false;
  std::int64_t step = 0;
  /// Counts starts and recoveries.
  std::uint64_t generation = 0;
  std::vector<Task> tasks;

  friend bool operator==(const JobStatus&, const JobStatus&) = default;
};

/// What the chief last wrote, which it does five times a second. Throws `InvalidArgument` if no job has run there.
JobStatus read_status(const std::filesystem::path& run_dir);

}  // namespace tensact

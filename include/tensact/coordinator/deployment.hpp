// Where the tasks of a job run, and how they reach each other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace tensact {

enum class Transport : std::uint8_t { ipc, tcp };

struct Deployment {
  /// For tasks on this machine. TCP is on loopback.
  Transport transport = Transport::ipc;
  /// A file from `write_new_key`, for TCP. Tasks that this program starts get a new key if there is none.
  std::filesystem::path key;
  /// TCP without authentication or encryption.
  bool insecure = false;
  /// If set, this process starts nothing and is that one task, such as "worker:2". It finds the others in
  /// `cluster_file` or, to join a running job as a further worker, in the run directory.
  std::string task;
  /// JSON: {"chief": ["host:port"], "ps": [...], "worker": [...]}. The lists decide how many tasks there are.
  std::filesystem::path cluster_file;
  /// How long to wait for a task that the job can't do without.
  double join_timeout_seconds = 60;
};

}  // namespace tensact

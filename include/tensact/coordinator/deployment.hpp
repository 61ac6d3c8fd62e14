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
  /// TCP without authentication or encryption. It implies `nccl`.
  bool insecure = false;
  /// If set, this process starts nothing and is that one task, such as "worker:2". It finds the others in
  /// `cluster_file` or, to join a running job as a further worker, in the run directory.
  std::string task;
  /// JSON: {"chief": ["host:port"], "ps": [...], "worker": [...]}. The lists decide how many tasks there are.
  std::filesystem::path cluster_file;
  /// How long to wait for a task that the job can't do without.
  double join_timeout_seconds = 60;
  /// If set, and `task` is not, this process starts nothing and is the task that a scheduler's variables name:
  /// TF_CONFIG, or else RANK and WORLD_SIZE, Open MPI's, MPICH's or Slurm's. Rank 0 is the chief, the next
  /// `Replication::ps` are the ps tasks, and the rest are workers. Without it, those variables are ignored.
  bool from_environment = false;
  /// Where a task that something else starts listens: "HOST", "INTERFACE" or either with ":PORT". By default, at its
  /// address in the cluster's list, or else at one address of its host, on a port that the system picks.
  std::string bind;
  /// Where the others reach that task, if not where it listens: "HOST" or "HOST:PORT".
  std::string advertise;
  /// Lets GPUs reduce gradients among themselves, in `sync` without a ps. NCCL opens ports for that which the key does
  /// not protect: on loopback if the tasks are on one machine, and otherwise on the interface where each listens.
  bool nccl = false;
};

}  // namespace tensact

// How the workers of a job share its batches.
#pragma once

#include <cstdint>

namespace tensact {

enum class Mode : std::uint8_t {
  /// A step sums several batches, all computed from the current weights.
  sync,
  /// Each batch is a step of its own, however old the weights that it read.
  async,
  /// Like `async`, but workers wait rather than run far ahead of the oldest unfinished batch.
  bounded,
};

struct Replication {
  Mode mode = Mode::sync;
  /// Backup workers are not counted here.
  int workers = 1;
  /// Tasks that hold shards. With 0, the workers hold them.
  int ps = 1;
  /// For `sync`. With 0, it is `workers`.
  int batches_per_step = 0;
  /// For `sync`: a step takes the first `batches_per_step` batches to finish, of this many more.
  int backup_workers = 0;
  /// For `bounded`: only the (staleness + 1) x workers batches from the oldest unfinished one on may start.
  int staleness = 0;
};

}  // namespace tensact

// A shard actor owns one `Shard`. It serves reads, writes, snapshots and loads in the order in which they arrive, and
// answers each through the function that came with it. They queue up, without holding a thread, while the checkpoint
// actor reads the first value from a file, and while a snapshot has cost as many copied rows as it may.
#pragma once

#include <deque>
#include <memory>
#include <variant>

#include "actors/checkpoint_actor.hpp"

namespace tensact::detail {

struct ReadShard {
  /// Without them, all rows.
  Tensor ids;
  Reply<Tensor> reply;
};
struct WriteShard {
  Write write;
  Reply<Nothing> reply;
};
struct SnapshotShard {
  Reply<ShardState> reply;
};
struct LoadShard {
  ShardState state;
  Reply<Nothing> reply;
};
struct ExpectSlots {
  Slots slots;
};
/// The two things that requests can wait for.
struct FileWasRead {
  Outcome<Tensor> rows;
};
struct SnapshotReleased {};
using ShardRequest =
    std::variant<ReadShard, WriteShard, SnapshotShard, LoadShard, ExpectSlots, FileWasRead, SnapshotReleased>;

class ShardActor final : public Behavior<ShardRequest> {
 public:
  /// Weak, because an actor with a handle to itself would never end.
  using Self = std::weak_ptr<const Actor<ShardRequest>>;

  /// `files` is needed only if the variable starts from a file.
  ShardActor(ShardSpec spec, const Parallel& parallel, Self self, Actor<CheckpointRequest> files)
      : shard_(std::move(spec), parallel), self_(std::move(self)), files_(std::move(files)) {}

  void receive(ShardRequest& request) override;

 private:
  bool needs_file(const ShardRequest& request) const;
  bool must_wait(const ShardRequest& request);
  void serve(ShardRequest& request);
  ShardState snapshot();
  void take_file(Outcome<Tensor> rows);

  Shard shard_;
  Self self_;
  Actor<CheckpointRequest> files_;
  std::deque<ShardRequest> waiting_;
  bool reading_file_ = false;
};

}  // namespace tensact::detail

// A shard actor owns one `Shard`. It serves reads, writes, snapshots and loads in the order in which they arrive, and
// answers each through the function that came with it.
#pragma once

#include <variant>

#include "actors/actor.hpp"
#include "actors/outcome.hpp"
#include "actors/shard.hpp"

namespace tensact::detail {

struct ReadShard {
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
  SlotList slots;
};
using ShardRequest = std::variant<ReadShard, WriteShard, SnapshotShard, LoadShard, ExpectSlots>;

class ShardActor final : public VariantBehavior<ShardActor, ShardRequest> {
 public:
  ShardActor(ShardSpec spec, const Parallel& parallel) : shard_(std::move(spec), parallel) {}

  void on(const ReadShard& request) {
    request.reply(attempt([&] { return shard_.read(); }));
  }
  void on(WriteShard request) {
    request.reply(attempt([&] { shard_.write(std::move(request.write)); }));
  }
  void on(const SnapshotShard& request) {
    request.reply(attempt([&] { return shard_.snapshot(); }));
  }
  void on(LoadShard request) {
    request.reply(attempt([&] { shard_.load(std::move(request.state)); }));
  }
  void on(ExpectSlots request) { shard_.expect_slots(std::move(request.slots)); }

 private:
  Shard shard_;
};

}  // namespace tensact::detail

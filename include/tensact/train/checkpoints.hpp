// The checkpoint policy that a job's flags choose. For another, derive from `CheckpointPolicy`.
#pragma once

#include <cstdint>
#include <string>
#include <tensact/coordinator/training.hpp>

namespace tensact {

struct CheckpointSchedule {
  /// With 0, steps or time make no checkpoint due.
  std::int64_t every_steps = 0;
  double every_seconds = 30;
  /// How many of the newest to keep.
  std::int64_t keep_last = 3;
  /// If set, the checkpoint that is best by this metric is kept too: "loss", the recent training loss, or one that the
  /// model's evaluation gives.
  std::string keep_best;
  bool higher_is_better = false;
};

class StandardCheckpoints final : public CheckpointPolicy {
 public:
  explicit StandardCheckpoints(CheckpointSchedule schedule);

  bool is_due(std::int64_t step, double seconds_since_last) const override;
  bool keeps(std::span<const SavedCheckpoint> all, std::size_t index) const override;
  bool scores() const override;
  std::string keep_best() const override;

 private:
  CheckpointSchedule schedule_;
};

}  // namespace tensact

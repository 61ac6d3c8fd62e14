// A coordinator's view of its job, for people.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "coordinator/protocol/messages.hpp"

namespace tensact::detail::protocol {

struct TaskStatus {
  /// Without a pid or an address if it has never joined.
  TaskInfo task;
  /// "missing", "lost", "left", "waiting", "serving", "computing", "stalled" or "exited".
  std::string state;
  /// Such as "batch 17" or "ps:1 to join". Empty if nothing.
  std::string waits_for;
};

struct Status {
  std::int64_t step = 0;
  Generation generation = 0;
  /// "gathering", "resetting", "restoring", "training", "draining", "saving", "concluding" or "ended".
  std::string phase;
  /// What the coordinator itself waits for.
  std::string waits_for;
  /// Processes that took another's place under this chief.
  std::int64_t restarts = 0;
  /// Workers, then ps tasks, by index.
  std::vector<TaskStatus> tasks;
};

}  // namespace tensact::detail::protocol

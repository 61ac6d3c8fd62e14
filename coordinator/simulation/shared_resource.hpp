// Cores or a network interface in simulated time: the jobs under way share it equally.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "coordinator/simulation/timeline.hpp"

namespace tensact::detail::simulation {

class SharedResource {
 public:
  /// The service at which it is done, and a serial number.
  using Job = std::pair<double, std::uint64_t>;

  /// Up to `units` jobs run at full speed. It must stay where it is while it has jobs.
  SharedResource(Timeline& timeline, double units) : timeline_(timeline), units_(units) {}

  /// `seconds` is the job's time at full speed.
  Job add(double seconds, Action done);
  /// Nothing happens if the job is done.
  void cancel(const Job& job);

 private:
  double speed() const;
  void catch_up();
  void plan_next_end();

  Timeline& timeline_;
  double units_;
  /// What a job would have been given, in seconds at full speed, had it been here all along. With this one number, an
  /// arrival or an end need not touch the other jobs.
  double service_ = 0;
  Time served_until_{};
  std::map<Job, Action> jobs_;
  /// Counts the changes to `jobs_`, each of which voids the planned end.
  std::uint64_t changes_ = 0;
};

}  // namespace tensact::detail::simulation

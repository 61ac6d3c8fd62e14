#include "coordinator/simulation/shared_resource.hpp"

#include <algorithm>

namespace tensact::detail::simulation {

SharedResource::Job SharedResource::add(double seconds, Action done) {
  catch_up();
  const Job job{service_ + seconds, changes_};
  jobs_.emplace(job, std::move(done));
  plan_next_end();
  return job;
}

void SharedResource::cancel(const Job& job) {
  catch_up();
  if (jobs_.erase(job) > 0) plan_next_end();
}

double SharedResource::speed() const { return std::min(1.0, units_ / static_cast<double>(jobs_.size())); }

void SharedResource::catch_up() {
  if (!jobs_.empty()) service_ += to_seconds(timeline_.now() - served_until_) * speed();
  served_until_ = timeline_.now();
}

void SharedResource::plan_next_end() {
  ++changes_;
  if (jobs_.empty()) return;
  const double seconds_left = std::max(0.0, jobs_.begin()->first.first - service_) / speed();
  timeline_.after(from_seconds(seconds_left), [this, changes = changes_] {
    if (changes != changes_) return;
    catch_up();
    const Action done = std::move(jobs_.extract(jobs_.begin()).mapped());
    plan_next_end();
    done();
  });
}

}  // namespace tensact::detail::simulation

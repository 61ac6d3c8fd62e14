// Learning rates that change as training goes on. They depend only on a variable's count of updates, which checkpoints
// keep, so a resumed run goes on where it was. Each is PyTorch's scheduler of its kind, stepped after every update.
#pragma once

#include <cstdint>
#include <functional>
#include <tensact/ops/value.hpp>

namespace tensact {

/// A base rate, times a factor that depends on the step. A job's `--learning-rate` replaces the base rate.
class LearningRate {
 public:
  /// Maps `Update::step()`, which is 1 in the first update, to a float64 scalar, with ordinary ops.
  using Factor = std::function<Value(const Value& step)>;

  /// Without a factor, the rate is constant.
  LearningRate(double base, Factor factor = {});

  double base() const { return base_; }
  LearningRate with_base(double base) const { return {base, factor_}; }
  /// The rate of the update `step`. Both are float64 scalars.
  Value at(const Value& step) const;

 private:
  friend LearningRate warm_up(std::int64_t steps, const LearningRate& then);
  Value factor_at(const Value& step) const;

  double base_;
  Factor factor_;
};

/// `rate`, multiplied by `gamma` after every `steps` updates.
LearningRate step_decay(double rate, std::int64_t steps, double gamma = 0.1);
/// `rate`, multiplied by `gamma` after every update.
LearningRate exponential_decay(double rate, double gamma);
/// Half a cosine wave from `rate` to `final_fraction` of it, which it reaches after `steps` updates and then keeps.
LearningRate cosine_decay(double rate, std::int64_t steps, double final_fraction = 0);
/// Update t of the first `steps` has t / steps of the base rate of `then`, which begins afterwards.
LearningRate warm_up(std::int64_t steps, const LearningRate& then);

}  // namespace tensact

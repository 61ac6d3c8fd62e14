// Optimizers: update rules with a name. Those here follow PyTorch's formulas and defaults.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tensact/ops/value.hpp>
#include <tensact/ops/variable.hpp>
#include <vector>

namespace tensact {

/// The classes derived from this one only construct it, so they can be copied into an `Optimizer`.
class Optimizer {
 public:
  /// The rule's slots are saved as "name/slot".
  Optimizer(std::string name, UpdateRule rule);
  /// For a rule with a learning rate, which `with_rate`, and so a job's `--learning-rate`, can then replace.
  Optimizer(std::string name, double rate, std::function<UpdateRule(double rate)> rule_for);

  const std::string& name() const { return name_; }
  std::optional<double> rate() const { return rate_; }
  Optimizer with_rate(double rate) const;

  /// One effect that updates every trainable variable on which `loss` depends. It is an error if there is none.
  Value minimize(const Value& loss, SourceLine line = {}) const;
  /// One effect that updates each variable with its gradient. A variable whose gradient has no value is left alone.
  Value apply(const Values& grads, const std::vector<Variable>& variables, SourceLine line = {}) const;

 private:
  std::string name_;
  UpdateRule rule_;
  std::optional<double> rate_;
  std::function<UpdateRule(double)> rule_for_;
};

struct SGDOptions {
  bool nesterov = false;
  /// Here and below, this multiple of the variable is added to its gradient.
  double weight_decay = 0;
};

class SGD : public Optimizer {
 public:
  explicit SGD(double rate = 1e-3, double momentum = 0, const SGDOptions& options = {});
};

struct AdagradOptions {
  /// Update t has the rate `rate / (1 + (t - 1) * rate_decay)`.
  double rate_decay = 0;
  double initial_accumulator = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;
};

class Adagrad : public Optimizer {
 public:
  explicit Adagrad(double rate = 1e-2, const AdagradOptions& options = {});
};

struct RMSPropOptions {
  /// How slowly the mean square forgets.
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  /// Divides by the gradient's deviation instead of its root mean square.
  bool centered = false;
  double weight_decay = 0;
};

class RMSProp : public Optimizer {
 public:
  explicit RMSProp(double rate = 1e-2, const RMSPropOptions& options = {});
};

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
};

class Adam : public Optimizer {
 public:
  explicit Adam(double rate = 1e-3, const AdamOptions& options = {});
};

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Each update shrinks the variable by `rate * weight_decay` of itself; the gradient is not changed.
  double weight_decay = 1e-2;
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(double rate = 1e-3, const AdamWOptions& options = {});
};

/// "sgd", "momentum", "nesterov" (both with momentum 0.9), "adagrad", "rmsprop", "adam" or "adamw", with its defaults.
Optimizer optimizer_named(std::string_view name, double rate);

}  // namespace tensact

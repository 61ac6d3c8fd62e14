// What every optimizer does with its rule.
#include <algorithm>
#include <set>
#include <tensact/ops/gradients.hpp>
#include <tensact/ops/graph.hpp>
#include <tensact/train/optimizers.hpp>

#include "train/refuse.hpp"

namespace tensact {

using detail::refuse_at;

Optimizer::Optimizer(std::string name, UpdateRule rule) : name_(std::move(name)), rule_(std::move(rule)) {
  if (name_.empty()) detail::refuse("an optimizer needs a name, under which its slots are saved");
  if (!rule_) detail::refuse("optimizer \"{}\" needs an update rule", name_);
}

Optimizer::Optimizer(std::string name, double rate, std::function<UpdateRule(double)> rule_for)
    : Optimizer(std::move(name), rule_for ? rule_for(rate) : nullptr) {
  rate_ = rate;
  rule_for_ = std::move(rule_for);
}

Optimizer Optimizer::with_rate(double rate) const {
  if (!rule_for_) detail::refuse("optimizer \"{}\" has no learning rate that could be replaced", name_);
  return {name_, rate, rule_for_};
}

Value Optimizer::minimize(const Value& loss, SourceLine line) const {
  if (!loss.has_value()) refuse_at(line, "minimize: the loss has no value");
  std::vector<Variable> variables = loss.graph().variables();
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  const Values grads = gradients(loss, variables, line);
  if (std::ranges::none_of(grads, &Value::has_value)) {
    refuse_at(line, "minimize: no gradient flows from the loss to a trainable variable");
  }
  return apply(grads, variables, line);
}

Value Optimizer::apply(const Values& grads, const std::vector<Variable>& variables, SourceLine line) const {
  if (grads.size() != variables.size()) {
    refuse_at(line, "apply: got {} gradients for {} variables", grads.size(), variables.size());
  }
  std::set<std::string> seen;
  Values updates;
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].has_value()) continue;
    if (!seen.insert(variables[i].name()).second) {
      refuse_at(line, "apply: variable \"{}\" is listed twice; add its gradients first", variables[i].name());
    }
    updates.push_back(variables[i].update(grads[i], name_, rule_, line));
  }
  if (updates.empty()) refuse_at(line, "apply: no variable has a gradient");
  return group(updates, line);
}

}  // namespace tensact

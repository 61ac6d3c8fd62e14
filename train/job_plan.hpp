// What a job's function has declared through its `Trainer`.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "train/job_flags.hpp"

namespace tensact::detail {

struct JobPlan {
  explicit JobPlan(const JobFlags& flags) : flags(flags), graph(flags.seed) {}

  /// It refers to this plan. Throws if the function left something out.
  Model model() const;

  const JobFlags& flags;
  Graph graph;
  std::shared_ptr<const Dataset> dataset;
  Values inputs;
  /// Only if the model asked for it.
  Value training;
  /// By their names in the result.
  std::map<std::string, Value> metrics;
  Value loss;
  Value step;

 private:
  Feeds feeds_for(Split split, std::span<const std::int64_t> rows) const;
  Metrics evaluate(Executor& executor) const;
};

}  // namespace tensact::detail

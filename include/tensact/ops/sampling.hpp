// Drawing classes, such as words, from a fixed distribution. As with any random op, the ids depend only on the graph's
// seed, the order in which its random ops were made, the run and their position.
#pragma once

#include <cstdint>
#include <tensact/ops/graph.hpp>
#include <vector>

namespace tensact {

/// A distribution over the ids [0, classes). It draws int64 ids with replacement, each in constant time.
class ClassSampler {
 public:
  /// Zipf's law, for up to 2^40 classes in order of falling frequency: id i has the probability
  /// log((i + 2) / (i + 1)) / log(classes + 1).
  static ClassSampler log_uniform(std::int64_t classes, SourceLine line = {});
  /// Id i is drawn in proportion to `counts[i]` to the `power`, which is from 0 to 1. Each count is at least 1.
  static ClassSampler unigram(const std::vector<std::int64_t>& counts, double power = 1, SourceLine line = {});

  std::int64_t classes() const { return classes_; }

  Value draw(const Graph& graph, const Shape& shape, SourceLine line = {}) const;
  /// Ids in the shape that `x` has when the graph runs, but with `count` along the last axis.
  Value draw_like(const Value& x, std::int64_t count, SourceLine line = {}) const;
  /// The logarithm of the probability of each of `ids`, in a floating type.
  Value log_probability(const Value& ids, DType dtype = float32, SourceLine line = {}) const;

 private:
  explicit ClassSampler(std::int64_t classes) : classes_(classes) {}
  Value add_draw(const Graph& graph, const Values& like, const Shape& shape, SourceLine line) const;

  std::int64_t classes_;
  /// Only a unigram sampler has these.
  Tensor log_probabilities_;
  Tensor alias_table_;
};

}  // namespace tensact

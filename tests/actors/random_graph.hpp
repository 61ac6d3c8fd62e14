// Seeded graphs, for comparing two ways to execute them.
#pragma once

#include <cstdint>
#include <string>
#include <tensact/actors/executor.hpp>
#include <vector>

namespace tensact::testing {

/// Has work for every pass, random ops, and a sharded variable that each run updates. What it computes follows from the
/// seed alone; each op is put on one of `devices`.
struct RandomGraph {
  explicit RandomGraph(std::uint64_t seed, const std::vector<std::string>& devices = {""});

  /// The fetches of several runs, one after the other.
  std::vector<Tensor> results_on(Executor executor) const;

  Graph graph;
  Feeds feeds;
  Values fetches;
};

}  // namespace tensact::testing

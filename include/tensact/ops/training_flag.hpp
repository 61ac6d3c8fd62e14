// Whether a run trains.
#pragma once

#include <tensact/ops/graph.hpp>

namespace tensact {

/// The graph's one bool scalar that `dropout` and `batch_norm` follow unless they are given another. It is true in a
/// job's steps, and false in a job's evaluation and in an exported model. Under your own executor it is
/// `ExecutorOptions::training`, unless a run feeds it.
Value training_flag(const Graph& graph, SourceLine line = {});

}  // namespace tensact

// Pictures of graphs, for Graphviz.
#pragma once

#include <string>
#include <tensact/ops/graph.hpp>

namespace tensact {

/// Every op with its source line, types and shapes, boxed by the device that it asks for. `Executor::plan_to_dot` shows
/// what actually runs, and where.
std::string to_dot(const Graph& graph);

}  // namespace tensact

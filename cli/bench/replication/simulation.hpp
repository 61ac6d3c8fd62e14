// Predictions for large clusters, from costs measured on this machine.
#pragma once

#include "study.hpp"

namespace tensact::bench {

/// Measures the costs with short real runs, gives each real trial of `study` its prediction, and simulates the large
/// clusters. No cost is taken from the real trials, so they are a fair test of the simulator.
void add_simulation(Study& study);

}  // namespace tensact::bench

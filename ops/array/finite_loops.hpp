// The inner loops that find out whether numbers are all finite.
#pragma once

#include <cstdint>

#include "ops/isa/isa.hpp"

namespace tensact::detail {

struct FiniteLoops {
  bool (*floats)(const float* values, std::int64_t count);
  bool (*doubles)(const double* values, std::int64_t count);
};

TENSACT_PER_ISA_TABLE(FiniteLoops, finite_loops)

}  // namespace tensact::detail

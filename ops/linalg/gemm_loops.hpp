// The part of a floating-point matrix product that one thread does, compiled per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/linalg/gemm.hpp"

namespace tensact::detail {

inline constexpr std::size_t packed_a_bytes = std::size_t{80} << 10;
inline constexpr std::size_t packed_b_bytes = std::size_t{256} << 10;

template <class T>
struct GemmLoop {
  /// No size may be 0. `scratch` has `packed_a_bytes + packed_b_bytes`, aligned to a cache line.
  void (*multiply)(const Product<T>& product, void* scratch);
  /// The part of `c` that is held in registers. A product is best cut at multiples of these.
  std::int64_t tile_rows;
  std::int64_t tile_columns;
};

struct GemmLoops {
  GemmLoop<float> float32;
  GemmLoop<double> float64;
};

TENSACT_PER_ISA_TABLE(GemmLoops, gemm_loops)

}  // namespace tensact::detail

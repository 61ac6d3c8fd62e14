// Matrix products on raw memory, for the kernels that need one.
#pragma once

#include <cstdint>

#include "ops/isa/isa.hpp"

namespace tensact {
class Parallel;
}

namespace tensact::detail {

/// Element (i, j) is `data[i * stride + j]`, or `data[j * stride + i]` if it is transposed.
template <class T>
struct Factor {
  const T* data = nullptr;
  std::int64_t stride = 0;
  bool transposed = false;

  /// The part that begins at (i, j). It is always inlined, so per-ISA code may use it.
  [[gnu::always_inline]] Factor from(std::int64_t i, std::int64_t j) const {
    return {data + (transposed ? j * stride + i : i * stride + j), stride, transposed};
  }
};

/// c[m, n] = a[m, k] x b[k, n]. `c` overlaps neither factor.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Factor<T> a;
  Factor<T> b;
  T* c = nullptr;
  std::int64_t c_stride = 0;
  /// Adds to `c`, which is otherwise not read.
  bool accumulate = false;
};

/// Fewer multiply-adds than this are not worth handing to another thread.
inline constexpr double least_piece_multiplies = 1 << 20;

/// For any element type but bool. The order in which an element is summed depends on `k` alone, so rows and columns
/// get the same bits however a product is cut up.
template <class T>
void gemm(const Product<T>& product, const Parallel& parallel, Isa isa = best_isa());

}  // namespace tensact::detail

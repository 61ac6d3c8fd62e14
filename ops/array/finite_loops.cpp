// This file is compiled once per instruction set. It works on bits, as subnormal numbers would slow arithmetic down.
#include "ops/array/finite_loops.hpp"

#include "ops/isa/vector.hpp"

namespace tensact::detail::TENSACT_ISA {
namespace {

/// Adding one to an exponent carries into the sign only if it is all ones, as that of an infinity or a NaN is.
template <class T, class Bits, int FractionBits>
bool all_finite(const T* values, std::int64_t count) {
  using Vector = simd::Vector<Bits>;
  constexpr Bits one = Bits{1} << FractionBits;
  constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  constexpr Bits exponent = sign - one;
  constexpr std::int64_t lanes = simd::lanes<T>;
  const auto carry_at = [values](std::int64_t first) {
    Vector bits;
    __builtin_memcpy(&bits, values + first, sizeof bits);
    return (bits & exponent) + one;
  };
  Vector carries{};
  std::int64_t done = 0;
  for (; done + 4 * lanes <= count; done += 4 * lanes) {
    carries |= (carry_at(done) | carry_at(done + lanes)) | (carry_at(done + 2 * lanes) | carry_at(done + 3 * lanes));
  }
  Bits all = 0;
  for (std::int64_t lane = 0; lane < lanes; ++lane) all |= carries[lane];
  for (; done < count; ++done) all |= (__builtin_bit_cast(Bits, values[done]) & exponent) + one;
  return (all & sign) == 0;
}

}  // namespace

const FiniteLoops finite_loops{all_finite<float, std::uint32_t, 23>, all_finite<double, std::uint64_t, 52>};

}  // namespace tensact::detail::TENSACT_ISA

// Short ways to write the tensors of a test.
#pragma once

#include <cstdint>
#include <limits>
#include <tensact/ops/tensor.hpp>
#include <vector>

namespace tensact::testing {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor typed(DType dtype, const Shape& shape, const std::vector<double>& values);
inline Tensor reals(const Shape& shape, const std::vector<double>& values) { return {shape, values}; }
inline Tensor integers(const Shape& shape, const std::vector<std::int64_t>& values) { return {shape, values}; }
inline Tensor bools(const Shape& shape, const std::vector<double>& values) { return typed(boolean, shape, values); }
/// 0, 1, 2 and so on.
Tensor counting(const Shape& shape, DType dtype = float64);
/// Seeded float64 numbers in [low, high] that float32 holds exactly.
Tensor noise(const Shape& shape, std::uint64_t seed = 0, double low = -1, double high = 1);
/// The elements of a tensor of any type.
std::vector<double> numbers_of(const Tensor& tensor);

}  // namespace tensact::testing

// Matrices, their products by the definition, and their .npy files, all without the library's help.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <tensact/ops/tensor.hpp>
#include <vector>

#include "tests/support/checks.hpp"

namespace tensact::testing {

/// What NumPy writes before the elements. `shape` is a Python tuple.
inline std::string npy_prefix(const std::string& type, const std::string& shape, bool fortran_order = false) {
  const std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", type,
                                       fortran_order ? "True" : "False", shape);
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + fmt::format("{:117}\n", dict);
}

struct Matrix {
  /// Of small whole numbers, so that a product is exact in any order and any type.
  static Matrix random(std::int64_t rows, std::int64_t columns, std::mt19937& generator) {
    Matrix x{rows, columns, std::vector<double>(rows * columns)};
    for (double& value : x.values) value = static_cast<double>(generator() % 19) - 9;
    return x;
  }

  double at(std::int64_t row, std::int64_t column) const { return values[row * columns + column]; }

  Matrix transposed() const {
    Matrix result{columns, rows};
    for (std::int64_t i = 0; i < rows * columns; ++i) result.values.push_back(at(i % rows, i / rows));
    return result;
  }

  Matrix times(const Matrix& other) const {
    Matrix result{rows, other.columns};
    for (std::int64_t i = 0; i < rows * other.columns; ++i) {
      double& sum = result.values.emplace_back();
      for (std::int64_t p = 0; p < columns; ++p) sum += at(i / other.columns, p) * other.at(p, i % other.columns);
    }
    return result;
  }

  Tensor tensor() const { return {{rows, columns}, values}; }
  bool equals(const Tensor& other) const {
    return other.shape() == Shape{rows, columns} && std::ranges::equal(values, other.values<double>());
  }

  template <class T = double>
  std::string npy(bool fortran_order = false) const {
    const std::string type = fmt::format("<{}{}", std::is_integral_v<T> ? 'i' : 'f', sizeof(T));
    std::string bytes = npy_prefix(type, fmt::format("({}, {})", rows, columns), fortran_order);
    for (const double value : fortran_order ? transposed().values : values) {
      const auto element = static_cast<T>(value);
      bytes.append(reinterpret_cast<const char*>(&element), sizeof element);
    }
    return bytes;
  }

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<double> values;
};

/// Sorted, with spaces between them.
inline std::string files_in(const std::filesystem::path& directory) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) names.insert(entry.path().filename());
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

}  // namespace tensact::testing

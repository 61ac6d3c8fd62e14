// Element types and shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace tensact {

enum class DType : std::uint8_t { float32, float64, int32, int64, boolean, uint8 };
using enum DType;

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  if (dtype == float64 || dtype == int64) return 8;
  return dtype == float32 || dtype == int32 ? 4 : 1;
}

constexpr bool is_floating(DType dtype) { return dtype == float32 || dtype == float64; }

/// The element type that C++ spells `T`.
template <class T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::is_same_v<T, float>) return float32;
  if constexpr (std::is_same_v<T, double>) return float64;
  if constexpr (std::is_same_v<T, std::int32_t>) return int32;
  if constexpr (std::is_same_v<T, std::int64_t>) return int64;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_same_v<T, std::uint8_t>) return uint8;
}();

/// A dimension whose size is only known when the graph runs.
inline constexpr std::int64_t unknown = -1;

/// The sizes of up to `max_rank` dimensions. The rank is always known; in a graph, a size may be `unknown`.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes);

  int rank() const { return rank_; }
  /// A negative axis counts from the end.
  std::int64_t operator[](int axis) const { return sizes_[index_of(axis)]; }
  std::int64_t& operator[](int axis) { return sizes_[index_of(axis)]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(std::int64_t size);

  /// Whether no dimension is `unknown`.
  bool is_known() const;
  /// The number of elements, or `unknown`. Throws if it does not fit in 60 bits.
  std::int64_t elements() const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::size_t index_of(int axis) const {
    if (axis < -rank_ || axis >= rank_) refuse_axis(axis);
    return static_cast<std::size_t>(axis < 0 ? axis + rank_ : axis);
  }
  [[noreturn]] void refuse_axis(int axis) const;

  int rank_ = 0;
  std::array<std::int64_t, max_rank> sizes_{};
};

/// What is known about a value before it is computed.
struct Spec {
  DType dtype = float32;
  Shape shape;

  friend bool operator==(const Spec&, const Spec&) = default;
};
using Specs = std::vector<Spec>;

/// NumPy's name for the type: "float32", "bool".
std::string to_string(DType dtype);
/// "[128, ?]"
std::string to_string(const Shape& shape);
/// "float32[128, ?]"
std::string to_string(const Spec& spec);

}  // namespace tensact

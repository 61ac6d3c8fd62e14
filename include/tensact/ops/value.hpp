// Symbolic values: the edges of a graph.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <tensact/ops/shape.hpp>
#include <variant>
#include <vector>

namespace tensact {

class Graph;
namespace detail {
class GraphStore;
}

/// The place in the user's program that asked for an op. Every op takes one as its last, defaulted argument, and
/// errors begin with it. A function that builds ops for its caller takes one too, and passes it on.
struct SourceLine {
  SourceLine(const char* file = __builtin_FILE(), int line = __builtin_LINE()) : file(file), line(line) {}

  const char* file;
  int line;
};

/// One output of one op. It keeps its graph alive.
class Value {
 public:
  /// No value: what stands for the gradient of something that has none.
  Value() = default;

  bool has_value() const { return store_ != nullptr; }
  Graph graph() const;
  DType dtype() const;
  const Shape& shape() const;
  /// Whether both are the same output of the same op.
  bool is(const Value& other) const { return store_ == other.store_ && node_ == other.node_ && index_ == other.index_; }

 private:
  friend class detail::GraphStore;

  std::shared_ptr<detail::GraphStore> store_;
  std::int32_t node_ = 0;
  std::int32_t index_ = 0;
};

using Values = std::vector<Value>;

/// An argument that is a value or a plain number; the number takes the type of the value beside it. It also notes
/// where it was written, which is how operators learn their source line.
struct Operand {
  Operand(Value value, SourceLine line = {}) : content(std::move(value)), line(line) {}
  template <std::derived_from<Value> V>
  Operand(const V& value, SourceLine line = {}) : content(Value(value)), line(line) {}
  template <std::floating_point T>
  Operand(T number, SourceLine line = {}) : content(static_cast<double>(number)), line(line) {}
  template <std::integral T>
  Operand(T number, SourceLine line = {}) : content(static_cast<std::int64_t>(number)), line(line) {}

  std::variant<Value, double, std::int64_t> content;
  SourceLine line;
};

}  // namespace tensact

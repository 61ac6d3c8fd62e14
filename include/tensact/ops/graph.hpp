// The dataflow graph that ops are added to.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tensact/ops/op.hpp>
#include <tensact/ops/tensor.hpp>
#include <tensact/ops/value.hpp>
#include <tensact/ops/variable.hpp>
#include <vector>

namespace tensact {

/// While it lives, new ops and variables of its graph are placed on one device.
class [[nodiscard]] DeviceScope {
 public:
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  friend class Graph;
  DeviceScope(std::shared_ptr<detail::GraphStore> store, std::string device);

  std::shared_ptr<detail::GraphStore> store_;
  std::string outer_;
};

/// A handle to a graph: copies refer to the same one. A graph only grows, and may do so while executors run it.
class Graph {
 public:
  /// The seed decides every random op and initial value.
  explicit Graph(std::uint64_t seed = 0);

  /// An input that each run feeds. Dimensions may be `unknown`.
  Value placeholder(const std::string& name, DType dtype, const Shape& shape, SourceLine line = {});
  Value constant(Tensor value, SourceLine line = {});

  /// State that lasts between runs. It initializes itself before its first use. The name must be new.
  Variable variable(const std::string& name, Tensor initial, const VariableOptions& options = {}, SourceLine line = {});
  Variable variable(const std::string& name, DType dtype, const Shape& shape, const Initializer& initializer,
                    const VariableOptions& options = {}, SourceLine line = {});
  /// In the order in which they were made.
  std::vector<Variable> variables() const;

  /// Adds a use of an op, after its shape rule has accepted the inputs, and returns its first output.
  Value add(const Op& op, const Values& inputs, SourceLine line = {});
  Value add(const Op& op, const Values& inputs, Attributes attributes, SourceLine line = {});
  /// The same, for an op with several outputs.
  Values add_with_outputs(const Op& op, const Values& inputs, Attributes attributes = {}, SourceLine line = {});

  /// Names a task, such as "ps:0" or "worker:1".
  DeviceScope device(const std::string& name);
  std::uint64_t seed() const;

 private:
  friend class detail::GraphStore;
  explicit Graph(std::shared_ptr<detail::GraphStore> store) : store_(std::move(store)) {}

  std::shared_ptr<detail::GraphStore> store_;
};

}  // namespace tensact

// How an op is declared. Its builder, shape rule, gradient and CPU kernel stand together in the file of its family.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <tensact/ops/value.hpp>

#include "ops/program.hpp"

namespace tensact::detail {

class KernelCall;
struct Elementwise;
using Kernel = std::function<void(KernelCall&)>;

/// What a gradient rule sees of the node that it differentiates.
struct Backward {
  const Attributes& attributes;
  Values inputs;
  Values outputs;
  /// The gradient of each output. At least one has a value.
  Values upstreams;
  /// For each input, whether anybody wants its gradient.
  std::vector<bool> wanted;

  const Value& input(std::size_t i) const { return inputs.at(i); }
  const Value& output(std::size_t i = 0) const { return outputs.at(i); }
  const Value& upstream(std::size_t i = 0) const { return upstreams.at(i); }
};

enum class Purity : std::uint8_t {
  /// The outputs depend on the inputs and attributes alone: passes may fold and merge such nodes.
  pure,
  /// The outputs differ from run to run.
  random,
  /// It reads or writes state, and is run by the actor that owns the state.
  stateful,
};

/// Declare one as a constant with static storage; it registers itself under its name.
struct Op {
  std::string_view name;
  /// Checks the inputs and gives the outputs. It runs when the node is added, and again on the actual shapes if some
  /// dimension was unknown, so a kernel has no shapes to check. It throws without naming the op or the place.
  Specs (*shape)(std::span<const Spec> inputs, const Attributes& attributes) = nullptr;
  /// Gives one value per input, an empty one where no gradient flows. Null if the op is constant almost everywhere.
  Values (*gradient)(const Backward&) = nullptr;
  void (*cpu)(KernelCall&) = nullptr;
  /// Instead of `cpu`, for a kernel with work to do once per node rather than once per run.
  Kernel (*compile)(const Node& node, std::span<const Spec> inputs) = nullptr;
  /// Set if the op can join a fused group.
  const Elementwise* elementwise = nullptr;
  Purity purity = Purity::pure;

  struct Registration {
    explicit Registration(const Op& op) noexcept;
  } registration{*this};
};

/// Throws `InvalidArgument` if this program has no such op.
const Op& find_op(std::string_view name);
/// Every registered op, by name.
std::vector<const Op*> all_ops();

/// A graph's input; attributes "name", "dtype" and "shape".
extern const Op placeholder_op;
/// A program's argument. It has no kernel.
extern const Op parameter_op;
/// Attribute "value".
extern const Op constant_op;
extern const Op identity_op;

/// A shape rule: the one output is like the first input.
Specs same_as_input(std::span<const Spec> inputs, const Attributes& attributes);

}  // namespace tensact::detail

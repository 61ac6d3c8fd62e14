// Running one op on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tensact/ops/tensor.hpp>

#include "ops/op.hpp"

namespace tensact::detail {

/// The threads that a kernel may use. This base class has only the calling thread.
class Parallel {
 public:
  using Piece = void (*)(const void* context, std::int64_t index);

  virtual ~Parallel() = default;

  /// A hint for cutting up work. Results must not depend on it: the order of a sum follows from shapes alone.
  virtual int threads() const { return 1; }

  /// Calls `body(i)` for each i in [0, count), in any order, and returns when all are done. The pieces run with the
  /// caller's floating-point mode. If some throw, one of the exceptions is rethrown.
  template <class Body>
  void parallel_for(std::int64_t count, const Body& body) const {
    if (count == 1) {
      body(std::int64_t{0});
    } else {
      run(count, [](const void* context, std::int64_t i) { (*static_cast<const Body*>(context))(i); }, &body);
    }
  }

 protected:
  virtual void run(std::int64_t count, Piece piece, const void* context) const;
};

/// What a kernel takes from the run that it is part of.
struct KernelContext {
  const Parallel& parallel;
  /// Which numbers random ops draw: it counts an executor's runs, or names the batch in training.
  std::uint64_t draw = 0;
};

/// A kernel's inputs and outputs. Shapes and types have been checked by the op's shape rule.
class KernelCall {
 public:
  KernelCall(const Attributes& attributes, const KernelContext& context, std::span<Tensor> inputs,
             std::span<const Spec> specs, std::span<Tensor> outputs)
      : attributes_(attributes), context_(context), inputs_(inputs), specs_(specs), outputs_(outputs) {}

  const Attributes& attributes() const { return attributes_; }
  const Parallel& parallel() const { return context_.parallel; }
  std::uint64_t draw() const { return context_.draw; }

  std::size_t input_count() const { return inputs_.size(); }
  const Tensor& input(std::size_t i) const { return inputs_[i]; }
  Tensor take_input(std::size_t i) { return std::move(inputs_[i]); }

  std::size_t output_count() const { return outputs_.size(); }
  const Spec& output_spec(std::size_t i = 0) const { return specs_[i]; }
  /// Allocates output `i`, uninitialized.
  Tensor& output(std::size_t i = 0) { return outputs_[i] = Tensor(specs_[i].dtype, specs_[i].shape); }
  /// The same, but it shares the buffer of input `input` if that has the output's spec and nobody else holds it.
  Tensor& output_over(std::size_t input, std::size_t i = 0);
  void set_output(std::size_t i, Tensor value) { outputs_[i] = std::move(value); }

 private:
  const Attributes& attributes_;
  const KernelContext& context_;
  std::span<Tensor> inputs_;
  std::span<const Spec> specs_;
  std::span<Tensor> outputs_;
};

/// A node's kernel, ready to be called many times, by one thread at a time. The node must outlive it.
class BoundKernel {
 public:
  BoundKernel(const Node& node, Specs inputs);

  /// Fills `outputs` and empties `inputs`. Errors do not name the node.
  void operator()(std::span<Tensor> inputs, std::span<Tensor> outputs, const KernelContext& context);

 private:
  void follow_shapes(std::span<const Tensor> inputs);

  const Node* node_;
  Kernel kernel_;
  /// Whether some input has an unknown dimension. If so, the specs below are those of the latest call.
  bool dynamic_;
  Specs inputs_;
  Specs outputs_;
};

}  // namespace tensact::detail

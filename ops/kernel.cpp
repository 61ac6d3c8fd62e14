#include "ops/kernel.hpp"

#include <algorithm>

#include "ops/failure.hpp"

namespace tensact::detail {

void Parallel::run(std::int64_t count, Piece piece, const void* context) const {
  for (std::int64_t i = 0; i < count; ++i) piece(context, i);
}

Tensor& KernelCall::output_over(std::size_t input, std::size_t i) {
  const Tensor& candidate = inputs_[input];
  const bool reusable =
      candidate.is_unique() && candidate.dtype() == specs_[i].dtype && candidate.shape() == specs_[i].shape;
  return reusable ? outputs_[i] = candidate : output(i);
}

BoundKernel::BoundKernel(const Node& node, Specs inputs)
    : node_(&node),
      kernel_(node.op->compile != nullptr ? node.op->compile(node, inputs) : node.op->cpu),
      dynamic_(!std::ranges::all_of(inputs, [](const Spec& spec) { return spec.shape.is_known(); })),
      inputs_(std::move(inputs)),
      outputs_(node.outputs) {
  if (!kernel_) fail("op '{}' has no CPU kernel", node.op->name);
}

void BoundKernel::operator()(std::span<Tensor> inputs, std::span<Tensor> outputs, const KernelContext& context) {
  if (dynamic_) follow_shapes(inputs);
  KernelCall call(node_->attributes, context, inputs, outputs_, outputs);
  kernel_(call);
  for (Tensor& input : inputs) input = {};
}

void BoundKernel::follow_shapes(std::span<const Tensor> inputs) {
  if (std::ranges::equal(inputs, inputs_, {}, &Tensor::shape, &Spec::shape)) return;
  Specs actual;
  for (const Tensor& input : inputs) actual.push_back(spec_of(input));
  outputs_ = node_->op->shape(actual, node_->attributes);
  inputs_ = std::move(actual);
}

}  // namespace tensact::detail

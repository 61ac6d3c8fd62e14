#include "actors/vertex_actor.hpp"

#include <algorithm>

namespace tensact::detail {
namespace {

Failure located(const Failure& failure, const Vertex& vertex) {
  return {failure.kind, fmt::format("{}: {}: {} (vertex {} on {})", vertex.node->place, vertex.node->op->name,
                                    failure.message, vertex.index, *vertex.task)};
}

Tensor output_at(std::span<Tensor> outputs, std::int32_t index) {
  return index == control_index ? Tensor() : outputs[static_cast<std::size_t>(index)];
}

}  // namespace

void Edges::to_vertex(std::int32_t output, const Actor<Delivery>& vertex, std::int32_t input) {
  vertices_.push_back({output, input, &vertex});
  if (output == control_index) return;
  const auto index = static_cast<std::size_t>(output);
  uses_end_.resize(std::max(uses_end_.size(), index + 1));
  uses_end_[index] = vertices_.size();
}

void Edges::to_task(const Export& exported, const Post& post) {
  exports_.push_back(&exported);
  post_ = &post;
}

void Edges::to_result(std::int32_t output, std::size_t position) { results_.emplace_back(output, position); }

void Edges::emit(RunToken run, std::span<Tensor> outputs) const {
  for (const auto& [output, position] : results_) run->results[position] = output_at(outputs, output);
  try {
    for (const Export* exported : exports_) {
      (*post_)(exported->address, EdgeValue{run->id, exported->parameter, output_at(outputs, exported->port.index)});
    }
  } catch (...) {
    run->fail(Failure::current());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (i >= uses_end_.size() || uses_end_[i] == 0) outputs[i] = {};
  }
  // The last send takes the token, after which this object may be gone.
  for (std::size_t sent = 1, count = vertices_.size(); sent <= count; ++sent) {
    const ToVertex edge = vertices_[sent - 1];
    const auto index = static_cast<std::size_t>(edge.output);
    const bool last_use = edge.output != control_index && uses_end_[index] == sent;
    Tensor value = last_use ? std::move(outputs[index]) : output_at(outputs, edge.output);
    edge.vertex->send({sent == count ? std::exchange(run, {}) : run, edge.input, std::move(value)});
  }
}

VertexActor::VertexActor(const Vertex& vertex, BoundKernel kernel, const Parallel& parallel)
    : vertex_(vertex),
      kernel_(std::move(kernel)),
      parallel_(&parallel),
      inputs_(vertex.node->inputs.size()),
      outputs_(vertex.node->outputs.size()) {}

VertexActor::VertexActor(const Vertex& vertex, StatefulKernel kernel)
    : vertex_(vertex), stateful_kernel_(std::move(kernel)), inputs_(vertex.node->inputs.size()) {}

void VertexActor::receive(Delivery& delivery) {
  if (!delivery.run->failed() && collect(*delivery.run, delivery)) fire(std::move(delivery.run));
}

bool VertexActor::collect(Run& run, Delivery& delivery) {
  const std::span<Tensor> waiting =
      vertex_.awaited == 1 ? inputs_ : std::span(run.inputs).subspan(vertex_.first_input, inputs_.size());
  if (delivery.input != control_index) waiting[static_cast<std::size_t>(delivery.input)] = std::move(delivery.value);
  if (vertex_.awaited > 1) {
    if (++run.arrived[vertex_.index] < vertex_.awaited) return false;
    std::ranges::move(waiting, inputs_.begin());
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (vertex_.constants[i].has_value()) inputs_[i] = vertex_.constants[i];
  }
  return true;
}

void VertexActor::fire(RunToken run) {
  try {
    if (kernel_) {
      (*kernel_)(inputs_, outputs_, {*parallel_, run->settings.draw});
      vertex_.edges.emit(std::exchange(run, {}), outputs_);
      return;
    }
    stateful_kernel_(*run, inputs_, [run, &vertex = vertex_](Outcome<Tensor> outcome) mutable {
      if (const Failure* failure = outcome.failure()) {
        std::exchange(run, {})->fail(located(*failure, vertex));
      } else {
        Tensor output = outcome.take();
        vertex.edges.emit(std::move(run), {&output, 1});
      }
    });
  } catch (...) {
    std::ranges::fill(outputs_, Tensor());
    if (run) run->fail(located(Failure::current(), vertex_));
  }
  std::ranges::fill(inputs_, Tensor());
}

}  // namespace tensact::detail

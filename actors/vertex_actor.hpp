// A vertex actor owns one node's kernel. It receives that node's inputs, run by run, fires when it has them all, and
// sends the outputs along its edges: to other vertices, to other tasks, and to the run's results.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "actors/actor.hpp"
#include "actors/run.hpp"
#include "ops/kernel.hpp"

namespace tensact::detail {

struct Delivery {
  RunToken run;
  /// `control_index` for a control edge, and for the signal that starts a vertex without inputs.
  std::int32_t input = control_index;
  Tensor value;
};

/// Where a node's outputs go.
class Edges {
 public:
  void to_vertex(std::int32_t output, const Actor<Delivery>& vertex, std::int32_t input);
  void to_task(const Export& exported, const Post& post);
  void to_result(std::int32_t output, std::size_t position);

  /// Empties `outputs`: the last user of each gets the handle itself, and may find that it is the only holder.
  void emit(RunToken run, std::span<Tensor> outputs) const;

 private:
  struct ToVertex {
    std::int32_t output;
    std::int32_t input;
    const Actor<Delivery>* vertex;
  };

  std::vector<ToVertex> vertices_;
  /// For each output, one past the last edge to a vertex that uses it.
  std::vector<std::size_t> uses_end_;
  std::vector<const Export*> exports_;
  const Post* post_ = nullptr;
  std::vector<std::pair<std::int32_t, std::size_t>> results_;
};

/// The kernel of a stateful node asks the actor that owns the state, and that actor answers with the one output.
using StatefulKernel = std::function<void(Run& run, std::span<Tensor> inputs, Reply<Tensor> reply)>;

/// What does not change from run to run. It outlives every run.
struct Vertex {
  const Node* node = nullptr;
  /// For errors: "vertex 12 on ps:0".
  std::size_t index = 0;
  const std::string* task = nullptr;
  /// How many deliveries make it fire.
  std::int32_t awaited = 0;
  /// Where its inputs wait in `Run::inputs`, if it awaits more than one.
  std::size_t first_input = 0;
  /// The inputs that are constants, and no value for the others.
  std::vector<Tensor> constants;
  Edges edges;
};

class VertexActor final : public Behavior<Delivery> {
 public:
  VertexActor(const Vertex& vertex, BoundKernel kernel, const Parallel& parallel);
  VertexActor(const Vertex& vertex, StatefulKernel kernel);

  void receive(Delivery& delivery) override;

 private:
  bool collect(Run& run, Delivery& delivery);
  void fire(RunToken run);

  const Vertex& vertex_;
  std::optional<BoundKernel> kernel_;
  StatefulKernel stateful_kernel_;
  const Parallel* parallel_ = nullptr;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace tensact::detail

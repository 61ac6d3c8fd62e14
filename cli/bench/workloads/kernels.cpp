// Workloads of one kind of op.
#include <tensact/actors/executor.hpp>
#include <tensact/ops/linalg.hpp>
#include <tensact/ops/math.hpp>
#include <tensact/ops/random.hpp>

#include "workloads.hpp"

namespace tensact::bench {

Result dispatch(const Flags& flags) {
  const int ops = flags.graph == "single" ? 1 : 1000;
  Graph graph;
  const Value fed = graph.placeholder("fed", float32, {});
  const Value one = graph.constant(Tensor::scalar(1.0F));
  Values sums{fed + one};
  for (int i = 1; i < ops; ++i) {
    sums.push_back((flags.graph == "chain" ? sums.back() : fed) + one);
  }
  Values fetches{sums.back()};
  if (flags.graph == "independent") fetches.push_back(group(sums));

  Executor executor(graph, {.threads = flags.threads, .passes = flags.passes == "on"});
  const Feeds feeds{{fed, Tensor::scalar(0.0F)}};
  const Result time = step_time([&] { executor.run(fetches, feeds); }, flags.seconds);
  return as_rate(time, ops, ops == 1 ? "steps/s" : "ops/s");
}

Result square_matmul(const Flags& flags) {
  const Shape shape{flags.size, flags.size};
  Graph graph;
  const Value a = random_normal(graph, float32, shape);
  const Value b = random_normal(graph, float32, shape);
  const Value product = matmul(a, b);

  Executor executor(graph, {.threads = flags.threads});
  const Feeds feeds{{a, executor.run(a)}, {b, executor.run(b)}};
  const Result time = step_time([&] { executor.run(product, feeds); }, flags.seconds);
  const double size = flags.size;
  return as_rate(time, 2 * size * size * size / 1e9, "GFLOP/s");
}

}  // namespace tensact::bench

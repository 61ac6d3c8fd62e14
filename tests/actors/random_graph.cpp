#include "tests/actors/random_graph.hpp"

#include <random>
#include <tensact/ops/array.hpp>
#include <tensact/ops/linalg.hpp>
#include <tensact/ops/math.hpp>
#include <tensact/ops/random.hpp>

#include "tests/actors/probes.hpp"

namespace tensact::testing {
namespace {

/// Square values give one of their own shape, which stays finite.
Value combine(std::uint64_t choice, const Value& a, const Value& b) {
  switch (choice % 10) {
    case 0:
      return a + b;
    case 1:
      return tanh(a * b);
    case 2:
      return (a - b) * (a - b) / (1 + square(a - b));
    case 3:
      return where(a < b, a, -b);
    case 4:
      return a - mean(b, 0, true);
    case 5:
      return sin(matmul(a, b));
    case 6:
      return transpose(a);
    case 7: {
      const Values halves = split(a, 2);
      return concat({halves[1], halves[0]});
    }
    case 8:
      return after({b}, a);
    default:
      return a * random_uniform(a.graph(), float32, a.shape());
  }
}

}  // namespace

RandomGraph::RandomGraph(std::uint64_t seed, const std::vector<std::string>& devices) : graph(seed) {
  std::mt19937_64 random(seed);
  const Shape shape{4, 4};
  const Value x = graph.placeholder("x", float32, shape);
  const Variable state = graph.variable("state", float32, shape, Initializer::normal(0, 1), {.shards = 3});
  Values values{x, state, graph.constant(ramp(shape, -8)), graph.constant(ramp(shape, 0.5))};
  const auto any_value = [&] { return values[random() % values.size()]; };
  for (int i = 0; i < 30; ++i) {
    const DeviceScope scope = graph.device(devices[random() % devices.size()]);
    const Value a = any_value();
    const Value b = any_value();
    values.push_back(combine(random(), a, b));
  }
  feeds = {{x, ramp(shape, -3)}, {values[10], ramp(shape, 2)}};
  const Value write = state.assign_add(tanh(any_value()));
  fetches = {any_value(), any_value(), any_value(), values.back(), after({write}, state)};
}

std::vector<Tensor> RandomGraph::results_on(Executor executor) const {
  std::vector<Tensor> results;
  for (int run = 0; run < 3; ++run) std::ranges::move(executor.run(fetches, feeds), std::back_inserter(results));
  return results;
}

}  // namespace tensact::testing

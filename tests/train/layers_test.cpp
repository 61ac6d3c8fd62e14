#include <algorithm>
#include <cmath>
#include <tensact/actors/executor.hpp>
#include <tensact/train/initializers.hpp>
#include <tensact/train/layers.hpp>

#include "tests/support/checks.hpp"

using namespace tensact;
using namespace tensact::testing;

namespace {

/// A uniform distribution ends at the root of 3 deviations; a normal one goes well beyond.
void check_distribution(const Tensor& sample, double variance, bool uniform) {
  double squares = 0;
  double largest = 0;
  for (const double x : sample.values<float>()) {
    squares += x * x;
    largest = std::max(largest, std::abs(x));
  }
  BOOST_CHECK_CLOSE_FRACTION(squares / static_cast<double>(sample.size()), variance, 0.04);
  BOOST_TEST((largest < 1.733 * std::sqrt(variance)) == uniform);
}

Tensor drawn(Initializer (*initializer)(const Shape&), const Shape& shape) {
  Graph graph;
  return Executor(graph).run(graph.variable("w", float32, shape, initializer(shape)));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(layers)

BOOST_AUTO_TEST_CASE(initializers_scale_with_the_fans) {
  check_distribution(drawn(glorot_uniform, {300, 100}), 2.0 / 400, true);
  check_distribution(drawn(glorot_normal, {3, 3, 40, 100}), 2.0 / (360 + 900), false);
  check_distribution(drawn(he_uniform, {3, 3, 40, 100}), 2.0 / 360, true);
  check_distribution(drawn(he_normal, {300, 100}), 2.0 / 300, false);
  check_error([] { he_normal({10}); }, {"he_normal", "[10]"});
  check_error([] { glorot_uniform({unknown, 10}); }, {"glorot_uniform", "[?, 10]"});
}

BOOST_AUTO_TEST_CASE(dense_starts_from_a_glorot_kernel_and_a_zero_bias) {
  Graph graph;
  const Value y = dense(graph.placeholder("x", float32, {unknown, 300}), 100, "layer");
  BOOST_CHECK(y.shape() == Shape({unknown, 100}));
  const std::vector<Variable> variables = graph.variables();
  BOOST_REQUIRE(variables.size() == 2U);
  BOOST_CHECK(variables[0].name() == "layer/kernel" && variables[0].shape() == Shape({300, 100}));
  BOOST_CHECK(variables[1].name() == "layer/bias" && variables[1].shape() == Shape({100}));
  const std::vector<Tensor> values = Executor(graph).run({variables[0], variables[1]});
  check_distribution(values[0], 2.0 / 400, true);
  BOOST_TEST(std::ranges::count(values[1].values<float>(), 0.0F) == 100);
}

BOOST_AUTO_TEST_CASE(dense_multiplies_the_last_axis_and_adds_the_bias) {
  Graph graph;
  const Value x = graph.constant(Tensor({2, 1, 2}, {1.0, 2.0, 3.0, 4.0}));
  const Value biased = dense(x, 2, "biased", {.initializer = Initializer::constant(2)});
  const Value plain = dense(x, 1, "plain", {.initializer = Initializer::constant(-1), .bias = false});
  BOOST_TEST(graph.variables().size() == 3U);
  Executor executor(graph);
  executor.run(graph.variables().at(1).assign(graph.constant(Tensor({2}, {10.0, 20.0}))));
  const std::vector<Tensor> results = executor.run({biased, plain});
  BOOST_TEST(std::ranges::equal(results[0].values<double>(), std::vector{16.0, 26.0, 24.0, 34.0}));
  BOOST_TEST(std::ranges::equal(results[1].values<double>(), std::vector{-3.0, -7.0}));
}

BOOST_AUTO_TEST_CASE(accuracy_is_the_share_of_right_predictions) {
  Graph graph;
  const Value logits = graph.constant(Tensor({4, 2}, {1.0, 2.0, 5.0, -5.0, -2.0, -1.0, 0.0, 9.0}));
  const Tensor share = Executor(graph).run(accuracy(logits, graph.constant(Tensor({4}, {1, 0, 1, 0}))));
  BOOST_TEST(share.shape().rank() == 0);
  BOOST_TEST(share.values<float>()[0] == 0.75F);
}

BOOST_AUTO_TEST_CASE(errors_name_the_callers_line) {
  Graph graph;
  const Value x = graph.placeholder("x", float32, {unknown, 3});
  const Value open = graph.placeholder("open", float32, {3, unknown});
  const Value column = graph.placeholder("column", int64, {unknown, 1});
  dense(x, 2, "taken");
  check_error([&] { dense(x, 2, "taken"); }, {"layers_test.cpp:", "taken/kernel"});
  check_error([&] { dense(x, 0, "a"); }, {"layers_test.cpp:", "at least one unit"});
  check_error([&] { dense(open, 2, "a"); }, {"layers_test.cpp:", "[3, ?]"});
  check_error([&] { dense(column, 2, "a"); }, {"layers_test.cpp:", "int64"});
  check_error([&] { accuracy(x, column); }, {"layers_test.cpp:", "labels of shape [?], but got [?, 1]"});
  check_error([&] { accuracy(x, x); }, {"layers_test.cpp:", "integer class ids"});
}

BOOST_AUTO_TEST_SUITE_END()

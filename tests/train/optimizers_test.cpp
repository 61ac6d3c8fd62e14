#include <cmath>
#include <iterator>
#include <map>
#include <tensact/actors/executor.hpp>
#include <tensact/ops/array.hpp>
#include <tensact/ops/math.hpp>
#include <tensact/train/optimizers.hpp>

#include "tests/support/checks.hpp"

using namespace tensact;
using namespace tensact::testing;

namespace {

/// The cases of make_optimizer_reference.py.
std::map<std::string, Optimizer> cases() {
  std::map<std::string, Optimizer> all{
      {"sgd_defaults", SGD{}},
      {"adagrad_defaults", Adagrad{}},
      {"rmsprop_defaults", RMSProp{}},
      {"adam_defaults", Adam{}},
      {"adamw_defaults", AdamW{}},
      {"sgd_options", SGD{0.1, 0.5, {.nesterov = true, .weight_decay = 0.2}}},
      {"adagrad_options",
       Adagrad{0.1, {.rate_decay = 0.3, .initial_accumulator = 0.5, .epsilon = 0.01, .weight_decay = 0.2}}},
      {"rmsprop_options",
       RMSProp{0.1, {.alpha = 0.8, .epsilon = 0.01, .momentum = 0.5, .centered = true, .weight_decay = 0.2}}},
      {"adam_options", Adam{0.1, {.beta1 = 0.7, .beta2 = 0.8, .epsilon = 0.01, .weight_decay = 0.2}}},
      {"adamw_options", AdamW{0.1, {.beta1 = 0.7, .beta2 = 0.8, .epsilon = 0.01, .weight_decay = 0.2}}},
  };
  for (const char* name : {"sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw"}) {
    all.emplace(name, optimizer_named(name, 0.1));
  }
  return all;
}

std::map<std::string, std::vector<double>> reference() {
  std::ifstream file(directory_from("TENSACT_SOURCE_DIR") / "tests/train/optimizer_reference.txt");
  std::map<std::string, std::vector<double>> trajectories;
  for (std::string name, line; file >> name && std::getline(file, line);) {
    std::istringstream numbers(line);
    trajectories[name].assign(std::istream_iterator<double>(numbers), {});
  }
  return trajectories;
}

template <class T>
void check_trajectory(const Optimizer& optimizer, const std::vector<double>& expected, double tolerance) {
  Graph graph;
  const Variable weights = graph.variable("w", Tensor({4}, std::vector<T>{1.5, -2, 0.75, 3}));
  const Value scales = graph.constant(Tensor({4}, std::vector<T>{1, 0.25, 0x1p-27, 0}));
  const Value step = optimizer.minimize(sum(scales * square(weights)));
  Executor executor(graph);
  BOOST_REQUIRE(expected.size() == 20U);
  for (auto next = expected.begin(); next != expected.end();) {
    executor.run(step);
    const Tensor now = executor.run(weights);
    for (const T weight : now.values<T>()) BOOST_CHECK_SMALL(weight - *next++, tolerance);
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(optimizers)

BOOST_AUTO_TEST_CASE(every_optimizer_follows_pytorch_step_by_step) {
  const auto trajectories = reference();
  BOOST_TEST(trajectories.size() == cases().size());
  for (const auto& [name, optimizer] : cases()) {
    BOOST_TEST_CONTEXT(name) {
      check_trajectory<double>(optimizer, trajectories.at(name), 1e-13);
      check_trajectory<float>(optimizer, trajectories.at(name), 2e-6);
    }
  }
}

BOOST_AUTO_TEST_CASE(minimize_leaves_frozen_and_unrelated_variables_alone) {
  Graph graph;
  const Variable used = graph.variable("used", Tensor::scalar(1.0));
  const Variable frozen = graph.variable("frozen", Tensor::scalar(2.0), {.trainable = false});
  const Variable unrelated = graph.variable("unrelated", Tensor::scalar(3.0));
  graph.variable("counter", Tensor::scalar(0));
  const SGD decaying{0.25, 0, {.weight_decay = 1}};
  Executor executor(graph);
  executor.run(decaying.minimize(used * frozen));
  BOOST_TEST(executor.run(used).item() == 0.25);
  BOOST_TEST(executor.run(frozen).item() == 2);
  BOOST_TEST(executor.run(unrelated).item() == 3);
  check_error([&] { decaying.minimize(square(frozen)); }, {"optimizers_test.cpp:", "no gradient flows"});
}

BOOST_AUTO_TEST_CASE(a_users_rule_is_applied_to_given_gradients) {
  const Optimizer sign_sgd{"sign_sgd", [](Update& u) { u.set(u.value(), u.value() - 0.5 * sign(u.gradient())); }};
  Graph graph;
  const Variable a = graph.variable("a", Tensor::scalar(1.0));
  const Variable b = graph.variable("b", Tensor::scalar(2.0));
  const Value gradient = graph.constant(Tensor::scalar(-30.0));
  Executor executor(graph);
  executor.run(sign_sgd.apply({gradient, Value{}}, {a, b}));
  BOOST_TEST(executor.run(a).item() == 1.5);
  BOOST_TEST(executor.run(b).item() == 2);

  check_error([&] { sign_sgd.apply({gradient}, {a, b}); }, {"1 gradients for 2 variables"});
  check_error([&] { sign_sgd.apply({gradient, gradient}, {a, a}); }, {"\"a\" is listed twice"});
  check_error([&] { sign_sgd.apply({Value{}}, {a}); }, {"no variable has a gradient"});
}

BOOST_AUTO_TEST_CASE(bad_settings_are_refused_by_name) {
  check_error([] { return SGD{-1}; }, {"SGD: the rate", "-1"});
  check_error([] { return SGD{0.1, 0, {.nesterov = true}}; }, {"nesterov needs a momentum"});
  check_error([] { return Adagrad{std::nan("")}; }, {"Adagrad: the rate", "nan"});
  check_error([] { return RMSProp{0.1, {.alpha = 2}}; }, {"RMSProp: alpha"});
  check_error([] { return Adam{0.1, {.beta2 = 1}}; }, {"Adam: beta2", "less than 1"});
  check_error([] { return AdamW{0.1, {.weight_decay = HUGE_VAL}}; }, {"AdamW: weight_decay"});
  check_error([] { return Optimizer{"mine", nullptr}; }, {"needs an update rule"});
  check_error([] { return optimizer_named("lion", 0.1); },
              {"\"lion\"", "sgd, momentum, nesterov, adagrad, rmsprop, adam, adamw"});
}

BOOST_AUTO_TEST_SUITE_END()

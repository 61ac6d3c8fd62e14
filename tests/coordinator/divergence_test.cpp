// Jobs whose numbers stop being finite.
#include <array>
#include <limits>
#include <tensact/tensact.hpp>

#include "ops/array/finite_loops.hpp"
#include "tests/support/checks.hpp"

namespace tensact::testing {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Eight batches of one example. Each is 1, but for batch 5, which is `odd_one`.
struct OddBatch {
  OddBatch() {
    model.loss = sum(w * x);
    model.examples_per_epoch = 8;
    model.batch_size = 1;
    model.feeds = [this](std::int64_t /*epoch*/, std::int64_t batch) {
      return Feeds{{x, Tensor::full(float32, {1}, batch == 5 ? odd_one : 1)}};
    };
    model.data_fingerprint = "ones";
  }

  /// On each kind of processor, the job must fail with `parts`, and never commit batch 5.
  void check_diverges(std::initializer_list<std::string_view> parts) const {
    for (const std::string device : {"cpu", "emulator"}) {
      for (const Mode mode : {Mode::sync, Mode::async}) {
        BOOST_TEST_INFO_SCOPE(device);
        std::int64_t last_step = 0;
        TrainingOptions options{.replication = {.mode = mode}, .epochs = 1};
        options.device = device;
        options.on_step = [&](const Step& step) {
          last_step = step.number;
          return true;
        };
        check_error<Error>([&] { train(model, options); }, parts);
        BOOST_CHECK_EQUAL(last_step, 5);
      }
    }
  }

  float odd_one = 0;
  Graph graph;
  Value x = graph.placeholder("x", float32, {1});
  Variable w = graph.variable("w", float32, {3}, Initializer::constant(1));
  Model model;
  ScratchDirectory scratch;
};

template <class T>
void check_loop(bool (*all_finite)(const T*, std::int64_t)) {
  using Limits = std::numeric_limits<T>;
  const std::array ordinary{Limits::max(), Limits::lowest(), Limits::denorm_min(), -T{0}, T{1}};
  std::vector<T> values(150);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = ordinary[i % ordinary.size()];
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    for (const T odd : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(), -Limits::quiet_NaN()}) {
      const T before = std::exchange(values[static_cast<std::size_t>(i)], odd);
      BOOST_REQUIRE(all_finite(values.data(), i));
      BOOST_REQUIRE(!all_finite(values.data(), i + 1));
      BOOST_REQUIRE(!all_finite(values.data(), std::ssize(values)));
      values[static_cast<std::size_t>(i)] = before;
    }
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(divergence, OddBatch)

BOOST_AUTO_TEST_CASE(one_odd_number_is_found_at_any_place_with_every_instruction_set) {
  using detail::Isa;
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (isa > detail::best_isa()) continue;
    check_loop(detail::finite_loops_for(isa).floats);
    check_loop(detail::finite_loops_for(isa).doubles);
  }
}

BOOST_AUTO_TEST_CASE(a_loss_that_is_not_finite_is_not_committed) {
  model.loss = model.loss + sum(log(x));
  model.step = SGD(0.1).minimize(model.loss);
  check_diverges({"diverged at step 6, in batch 5: the loss is not finite", "learning rate"});
}

BOOST_AUTO_TEST_CASE(nor_is_a_dense_gradient_under_a_finite_loss) {
  model.loss = sum(sqrt(w * x));
  model.step = Adam(0.01).minimize(model.loss);
  check_diverges({"at step 6, in batch 5: the gradient of 'w' is not finite"});
}

BOOST_AUTO_TEST_CASE(nor_is_a_sparse_one) {
  const Variable table = graph.variable("table", float32, {6, 2}, Initializer::constant(1), {.shards = 2});
  model.loss = sum(sqrt(embedding_lookup(table, cast(x + 4, int64)) * x));
  model.step = SGD(0.01).minimize(model.loss);
  check_diverges({"at step 6, in batch 5: the gradient of 'table' is not finite"});
}

BOOST_AUTO_TEST_CASE(nor_is_a_statistic_even_if_a_branch_writes_it) {
  const Variable spread = graph.variable("spread", Tensor({1}, {0.F}), {.trainable = false});
  const Value write = spread.assign(1 / x);
  model.step = group({SGD(0.1).minimize(model.loss), write});
  check_diverges({"at step 6, in batch 5: the value assigned to 'spread' is not finite"});

  const Value inverse = 1 / x;
  const auto add_inverse = [&] { return after({spread.assign_add(inverse)}, x + 1); };
  model.step = cond(sum(x) < 2, add_inverse, [&] { return x; });
  check_diverges({"at step 6, in batch 5: the value added to 'spread' is not finite"});
}

BOOST_AUTO_TEST_CASE(weights_that_an_update_overflows_are_neither_saved_nor_returned) {
  // The loss and the gradient, which is x, stay finite.
  odd_one = 1e38F;
  model.loss = sum(x);
  model.step =
      w.update(broadcast_to(x, {3}), "steep", [](Update& u) { u.set(u.value(), u.value() + 100 * u.gradient()); });
  check_error<Error>([&] { train(model, {.epochs = 1}); }, {"diverged", "step 8 with batch 7: 'w' is not finite"});

  train(model, {.steps = 5, .run_dir = scratch / "run"});
  const std::vector<std::filesystem::path> good = list_checkpoints(scratch / "run");
  TrainingOptions options{.steps = 2000, .run_dir = scratch / "run"};
  options.checkpoints = std::make_shared<StandardCheckpoints>(CheckpointSchedule{.every_steps = 6, .keep_last = 1});
  check_error<Error>([&] { train(model, options); }, {"diverged", "step 6 with batch 5: 'w' is not finite"});
  BOOST_CHECK(list_checkpoints(scratch / "run") == good);
}

BOOST_AUTO_TEST_CASE(a_slot_that_overflows_is_named) {
  odd_one = 1e30F;
  model.step = Adam(0.1).minimize(model.loss);
  check_error<Error>([&] { train(model, {.epochs = 1}); }, {"slot 'adam/v' of 'w' is not finite"});
}

BOOST_AUTO_TEST_CASE(a_mask_that_no_step_writes_may_hold_infinities) {
  const Variable mask = graph.variable("mask", Tensor({3}, {0.F, -infinity, 0.F}), {.trainable = false});
  model.loss = sum(softmax(w + mask) * w * x);
  model.step = SGD(0.1).minimize(model.loss);
  BOOST_CHECK_EQUAL(train(model, {.epochs = 1, .run_dir = scratch / "run"}).steps, 8);
  BOOST_CHECK_EQUAL(inspect_checkpoint(scratch / "run").progress.value().step, 8);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tensact::testing

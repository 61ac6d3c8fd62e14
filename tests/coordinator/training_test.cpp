// `train` in one process, on a model small enough to follow by hand.
#include <nlohmann/json.hpp>
#include <tensact/tensact.hpp>

#include "tests/support/checks.hpp"

namespace tensact::testing {
namespace {

/// Five examples, 1 to 5, in batches of two. The loss is w times their mean, so that mean is the gradient.
struct Tiny {
  Tiny() {
    model.loss = mean(w * x);
    model.step = group({SGD(1).minimize(model.loss), seen.assign_add(sum(x)), last.assign(max(x))});
    model.examples_per_epoch = 5;
    model.batch_size = 2;
    model.feeds = [this](std::int64_t /*epoch*/, std::int64_t batch) {
      return Feeds{{x, Tensor({5}, {1.0, 2.0, 3.0, 4.0, 5.0}).rows(2 * batch, batch < 2 ? 2 : 1)}};
    };
    model.evaluate = [this](Executor& executor) {
      return Metrics{
          {"w", executor.run(w).item()}, {"seen", executor.run(seen).item()}, {"last", executor.run(last).item()}};
    };
    model.data_fingerprint = "one to five";
  }

  Graph graph;
  Value x = graph.placeholder("x", float64, {unknown});
  Variable w = graph.variable("w", Tensor::scalar(0.0));
  Variable seen = graph.variable("seen", Tensor::scalar(0.0), {.trainable = false});
  Variable last = graph.variable("last", Tensor::scalar(0.0), {.trainable = false});
  Model model;
  ScratchDirectory scratch;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(training, Tiny)

BOOST_AUTO_TEST_CASE(a_step_weighs_gradients_by_examples_and_applies_writes_in_batch_order) {
  const TrainingResult result = train(model, {.replication = {.batches_per_step = 3}, .epochs = 1});
  BOOST_CHECK_EQUAL(result.steps, 1);
  BOOST_CHECK_CLOSE(result.metrics.at("w"), -3, 1e-12);  // The mean of the batches' means would be 10 / 3.
  BOOST_CHECK_EQUAL(result.metrics.at("seen"), 15);
  BOOST_CHECK_EQUAL(result.metrics.at("last"), 5);
}

BOOST_AUTO_TEST_CASE(sparse_contributions_are_weighed_and_summed_by_id_before_one_update) {
  // The examples' ids are 0, 1 | 1, 2 | 2.
  const Value ids = cast(x / 2, int64);
  const Variable table = graph.growing_table("table", float64, {}, Initializer::constant(0), {.shards = 3});
  const Optimizer squaring("squaring", [](Update& u) { u.set(u.value(), u.value() + square(u.gradient())); });
  model.loss = mean(embedding_lookup(table, ids) * x);
  model.step = squaring.minimize(model.loss);
  std::vector<double> rows;
  model.evaluate = [&](Executor& executor) {
    const Tensor found = executor.run(gather(table, graph.constant(Tensor({4}, Integers{0, 1, 2, 3}))));
    rows.assign(found.values<double>().begin(), found.values<double>().end());
    return Metrics{};
  };
  train(model, {.replication = {.batches_per_step = 3}, .epochs = 1});
  const std::vector expected{1.0 / 25, 25.0 / 25, 81.0 / 25, 0.0};
  for (std::size_t i = 0; i < expected.size(); ++i) BOOST_CHECK_CLOSE(rows.at(i), expected[i], 1e-10);
}

BOOST_AUTO_TEST_CASE(the_step_callback_can_end_training) {
  std::vector<double> losses;
  const auto note = [&](const Step& step) {
    losses.push_back(step.loss);
    return losses.size() < 3;
  };
  const TrainingResult result = train(model, {.on_step = note});
  BOOST_CHECK((losses == std::vector{0.0, -1.5 * 3.5, -5.0 * 5}));
  BOOST_CHECK(!result.interrupted && result.steps >= 3 && result.metrics.contains("w"));
}

BOOST_AUTO_TEST_CASE(a_run_directory_of_version_1_resumes) {
  std::filesystem::copy(directory_from("TENSACT_SOURCE_DIR") / "tests/coordinator/fixtures/run-v1", scratch / "run",
                        std::filesystem::copy_options::recursive);
  BOOST_CHECK_EQUAL(read_status(scratch / "run").step, 1);
  // It has made one step of two batches; the third batch is left.
  const TrainingResult result = train(model, {.epochs = 1, .run_dir = scratch / "run"});
  BOOST_CHECK_EQUAL(result.steps, 2);
  BOOST_CHECK_EQUAL(result.examples, 5);
  BOOST_CHECK_EQUAL(result.metrics.at("w"), -2.5 - 5);
  BOOST_CHECK_EQUAL(result.metrics.at("seen"), 15);
}

BOOST_AUTO_TEST_CASE(errors_in_the_users_functions_end_the_job_with_their_text) {
  const auto refuse_step = [](const Step& /*step*/) -> bool { throw std::runtime_error("no more steps"); };
  const std::filesystem::path run = scratch / "run";
  check_error<Error>([&] { train(model, {.steps = 1, .run_dir = run, .on_step = refuse_step}); }, {"no more steps"});
  model.evaluate = [](Executor& /*executor*/) -> Metrics { throw std::runtime_error("no test data"); };
  check_error<Error>([&] { train(model, {.steps = 2, .run_dir = run}); }, {"no test data"});
  model.feeds = [](std::int64_t /*epoch*/, std::int64_t /*batch*/) { return Feeds{}; };
  check_error<Error>([&] { train(model, {.steps = 1}); }, {"placeholder 'x'", "was not fed"});
}

BOOST_AUTO_TEST_CASE(an_error_in_any_of_the_users_functions_comes_after_a_checkpoint) {
  struct Policy : CheckpointPolicy {
    bool is_due(std::int64_t step, double /*seconds_since_last*/) const override {
      if (step == 3 && fails == "is_due") throw std::runtime_error(fails);
      return fails == "keeps" && step % 3 == 0;
    }
    bool keeps(std::span<const SavedCheckpoint> /*all*/, std::size_t /*index*/) const override {
      throw std::runtime_error("keeps");
    }
    std::string fails;
  };
  const auto policy = std::make_shared<Policy>();
  const auto fail_in = [&](const char* name, bool now) {
    if (now && policy->fails == name) throw std::runtime_error(name);
    return true;
  };
  model.feeds = [&, feeds = model.feeds](std::int64_t epoch, std::int64_t batch) {
    fail_in("feeds", epoch == 1);
    return feeds(epoch, batch);
  };
  model.evaluate = [&](Executor& /*executor*/) { return Metrics{{"ok", fail_in("evaluate", true) ? 1 : 0}}; };
  model.finish = [&](Executor& /*executor*/) { fail_in("finish", true); };
  const auto on_step = [&](const Step& step) { return fail_in("on_step", step.number == 3); };
  for (const char* name : {"on_step", "feeds", "is_due", "keeps", "evaluate", "finish"}) {
    policy->fails = name;
    const TrainingOptions options{.steps = 30, .run_dir = scratch / name, .checkpoints = policy, .on_step = on_step};
    check_error<Error>([&] { train(model, options); }, {name});
    const CheckpointInfo saved = inspect_checkpoint(options.run_dir);
    const std::int64_t steps = saved.progress.value().step;
    BOOST_TEST(steps >= 3);
    Executor executor(graph);
    executor.restore(saved.path);
    // The batches add up to 3, 7 and 5.
    const std::int64_t expected = steps / 3 * 15 + std::array{0, 3, 10}.at(steps % 3);
    BOOST_TEST(executor.run(seen).item() == expected);
  }
}

BOOST_AUTO_TEST_CASE(without_a_run_directory_the_weights_outlive_an_error) {
  const auto seen_in_what_is_kept = [&](const TrainingOptions& options) {
    std::string text;
    try {
      train(model, options);
    } catch (const Error& error) {
      text = error.what();
    }
    const std::string_view sign = "are kept in ";
    BOOST_REQUIRE_MESSAGE(text.find(sign) != std::string::npos, text);
    const std::filesystem::path kept = text.substr(text.find(sign) + sign.size());
    Executor executor(graph);
    executor.restore(kept);
    std::filesystem::remove_all(kept);
    return executor.run(seen).item();
  };
  // The batches add up to 3, 7 and 5.
  const auto refuse_step = [](const Step& /*step*/) -> bool { throw std::runtime_error("no more steps"); };
  BOOST_TEST(seen_in_what_is_kept({.steps = 1, .on_step = refuse_step}) == 3);
  model.evaluate = [](Executor& /*executor*/) -> Metrics { throw std::runtime_error("no test data"); };
  BOOST_TEST(seen_in_what_is_kept({.steps = 2}) == 10);
}

BOOST_AUTO_TEST_CASE(a_finished_run_says_so_and_refuses_another_optimizer) {
  const TrainingOptions options{.epochs = 1, .run_dir = scratch / "run"};
  BOOST_TEST(!train(model, options).already_finished);
  // The same step, made anew on another line.
  model.step = group({SGD(1).minimize(model.loss), seen.assign_add(sum(x)), last.assign(max(x))});
  BOOST_TEST(train(model, options).already_finished);
  model.step = group({SGD(2).minimize(model.loss), seen.assign_add(sum(x)), last.assign(max(x))});
  check_error([&] { train(model, options); }, {"finished at step 3", "its rate"});
  BOOST_TEST(train(model, {.steps = 4, .run_dir = options.run_dir}).metrics.at("w") == -10 - 2 * 1.5);
}

BOOST_AUTO_TEST_CASE(the_best_checkpoint_stays_when_a_resume_has_no_policy) {
  const auto highest =
      std::make_shared<StandardCheckpoints>(CheckpointSchedule{.keep_best = "w", .higher_is_better = true});
  train(model, {.steps = 1, .run_dir = scratch / "run", .checkpoints = highest});
  for (const std::int64_t steps : {2, 3, 4, 5}) train(model, {.steps = steps, .run_dir = scratch / "run"});
  const std::vector<std::filesystem::path> kept = list_checkpoints(scratch / "run");
  BOOST_TEST(kept.size() == 4U);
  BOOST_TEST(export_weights(scratch / "run", scratch / "model").checkpoint.filename() == "step-000000001");
  BOOST_TEST(export_weights(scratch / "run", scratch / "model", {.last = true}).checkpoint == kept.back());
}

BOOST_AUTO_TEST_CASE(a_write_that_a_loop_repeats_is_refused) {
  const auto add_row = [&](const Values& carry, const Values& row) {
    return ScanResult{{after({seen.assign_add(row[0])}, carry[0])}, {}};
  };
  model.step = scan(add_row, {model.loss}, {x}).carry[0];
  check_error<Error>([&] { train(model, {.steps = 1}); }, {"training_test.cpp:", "can't be repeated by a loop"});
}

BOOST_AUTO_TEST_CASE(a_job_can_be_traced_and_have_its_numerics_checked) {
  train(model, {.steps = 2, .trace = scratch / "trace.json"});
  const nlohmann::json events = nlohmann::json::parse(file_content(scratch / "trace.json"));
  const auto ends_commit = [](const nlohmann::json& event) { return event["name"] == "commit" && event["ph"] == "e"; };
  BOOST_CHECK_EQUAL(std::count_if(events.begin(), events.end(), ends_commit), 2);

  model.loss = mean(sqrt(w * x));
  model.step = SGD(1).minimize(model.loss);
  check_error<Error>([&] { train(model, {.steps = 2, .check_numerics = true}); },
                     {"training_test.cpp:", "first appears here"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tensact::testing

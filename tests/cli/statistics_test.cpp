#include <fmt/core.h>

#include "cli/bench/replication/study.hpp"
#include "tests/support/checks.hpp"

namespace tensact::bench {
namespace {

using boost::test_tools::per_element;

/// Commits of 10 examples, one a second, with these losses.
std::vector<Step> commits_with(const std::vector<double>& losses) {
  std::vector<Step> commits;
  for (const double loss : losses) {
    const std::int64_t number = std::ssize(commits) + 1;
    commits.push_back({.number = number, .seconds = number * 1.0, .loss = loss, .examples = 10, .staleness = {0}});
  }
  return commits;
}

std::string history_line(int step, int generation, const std::string& loss) {
  return fmt::format(R"({{"step": {}, "generation": {}, "seconds": 1, "loss": {}, "examples": 8, "batches": [0], )"
                     R"("staleness": [0], "total_examples": 8, "total_dropped": 0}})"
                     "\n",
                     step, generation, loss);
}

Trial trial_of(Mode mode, int backups, double step_seconds, double halfway = 1) {
  return {.replication = {.mode = mode, .backup_workers = backups},
          .summary = {.speed = {.examples_per_second = 1 / step_seconds, .step_seconds = {step_seconds}},
                      .loss = {{1, 9}, {2, halfway}, {3, 0.1}}}};
}

BOOST_AUTO_TEST_SUITE(statistics, *boost::unit_test::tolerance(1e-9))

BOOST_AUTO_TEST_CASE(percentiles_are_numpys) {
  const std::vector<double> values{50, 15, 40, 20, 35};
  BOOST_TEST(percentile(values, 0) == 15.0);
  BOOST_TEST(percentile(values, 40) == 29.0);
  BOOST_TEST(percentile(values, 99) == 49.6);
  BOOST_TEST(percentile(values, 100) == 50.0);
  BOOST_TEST(median({1, 4}) == 2.5);
  BOOST_TEST(std::isnan(median({})));
}

BOOST_AUTO_TEST_CASE(a_summary_leaves_out_the_first_step) {
  const std::vector<Step> commits{{.seconds = 10, .examples = 20, .staleness = {0, 0}},
                                  {.seconds = 11, .examples = 20, .staleness = {1, 4}},
                                  {.seconds = 14, .examples = 10, .staleness = {0}, .total_dropped = 3}};
  const Summary run = summarize(commits, 1);
  BOOST_TEST(run.speed.step_seconds == std::vector<double>({1, 3}), per_element());
  BOOST_TEST(run.speed.examples_per_second == 7.5);
  BOOST_TEST(run.speed.mean_staleness == 1.0);
  BOOST_TEST(run.max_staleness == 4);
  BOOST_TEST(run.speed.dropped_share == 0.375);
  BOOST_TEST(run.examples == 50);
}

BOOST_AUTO_TEST_CASE(an_async_step_is_one_commit_for_each_worker) {
  const std::vector<double> times{5, 6, 7, 9, 10, 14, 15};
  BOOST_TEST(step_durations(times, 2) == std::vector<double>({3, 5}), per_element());
  BOOST_TEST(step_durations(times, 4).empty());
}

BOOST_AUTO_TEST_CASE(one_lucky_batch_does_not_reach_the_target) {
  std::vector<double> losses(40, 2);
  losses[5] = 0.2;
  std::fill(losses.begin() + 30, losses.end(), 0.5);
  const Summary run = summarize(commits_with(losses), 1);
  BOOST_TEST(seconds_to_reach(run, 1) == 32.0);
  BOOST_TEST(seconds_to_reach(run, 1.2) == 6.0);
  BOOST_TEST(std::isnan(seconds_to_reach(run, 0.4)));
}

BOOST_AUTO_TEST_CASE(a_loss_that_is_not_finite_is_a_gap) {
  std::vector<double> losses(40, 2);
  losses[10] = missing;
  const Summary run = summarize(commits_with(losses), 1);
  BOOST_TEST(run.loss.size() == 37);
  BOOST_TEST(run.loss.back().y == 2.0);
}

BOOST_AUTO_TEST_CASE(a_recovery_undoes_the_commits_after_its_checkpoint) {
  std::istringstream lines(history_line(1, 1, "3") + history_line(2, 1, "2") + history_line(3, 1, "1") +
                           history_line(2, 2, "null"));
  const std::vector<Step> commits = read_history(lines);
  BOOST_REQUIRE(commits.size() == 2);
  BOOST_TEST(commits[1].generation == 2);
  BOOST_TEST(std::isnan(commits[1].loss));
}

BOOST_AUTO_TEST_CASE(a_bad_history_is_an_error) {
  std::istringstream lines(history_line(1, 1, "3") + R"({"step": 2})");
  testing::check_error<Error>([&] { read_history(lines); }, {"line 2"});
  testing::check_error<Error>([] { summarize({}, 1); }, {"no history"});
}

BOOST_AUTO_TEST_CASE(the_automatic_target_is_one_that_all_of_sync_reaches_halfway) {
  const Trial diverged = trial_of(Mode::async, 0, 1, 7.01);
  const Scenario mixed{.trials = {diverged, trial_of(Mode::sync, 0, 1, 0.41), trial_of(Mode::sync, 1, 1, 0.4321)}};
  BOOST_TEST(automatic_target({mixed}) == 0.44);
  BOOST_TEST(automatic_target({Scenario{.trials = {diverged}}}) == 7.1);
}

BOOST_AUTO_TEST_CASE(normalized_speedup_charges_for_the_backups) {
  const Scenario scenario{.workers = 4,
                          .trials = {trial_of(Mode::async, 0, 1), trial_of(Mode::sync, 0, 6),
                                     trial_of(Mode::sync, 1, 4), trial_of(Mode::sync, 2, 3.75)}};
  const BackupCurve curve = backup_curve(scenario);
  BOOST_TEST(curve.normalized_speedup == std::vector<double>({1, 1.2, 16.0 / 15}), per_element());
  BOOST_TEST(curve.shortest_step == 2);
  BOOST_TEST(curve.best_use == 1);
  BOOST_TEST(scenario.speedup(scenario.trials.front()) == 6.0);
}

BOOST_AUTO_TEST_CASE(errors_of_opposite_sign_do_not_cancel) {
  Scenario scenario;
  for (const double predicted : {0.8, 1.1, 1.5}) {
    Trial& trial = scenario.trials.emplace_back(trial_of(Mode::sync, 0, 1));
    trial.predicted = Speed{.examples_per_second = predicted, .step_seconds = {2}};
  }
  const SimulatorError error = simulator_error({scenario});
  BOOST_TEST(error.throughput_median == 0.2);
  BOOST_TEST(error.throughput_worst == 0.5);
  BOOST_TEST(error.step_median == 1.0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::bench

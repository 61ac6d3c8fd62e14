#include "invoke.hpp"

namespace tensact::testing {
namespace {

using nlohmann::json;

struct ReplicationFixture {
  ScratchDirectory scratch;

  Answer compare(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"bench", "replication", "-o", scratch / "report"});
    return ask_tensact(arguments);
  }

  std::string job(const std::string& body) const {
    write_script(scratch / "job", body);
    return scratch / "job";
  }
};

BOOST_FIXTURE_TEST_SUITE(replication, ReplicationFixture)

BOOST_AUTO_TEST_CASE(every_mode_gets_the_same_examples) {
  const StripeImages data;
  const json report = compare({"--workers", "2", "--backups", "1", "--straggle", "worker:1=5ms", "--epochs", "3",
                               "--json", "--", "--data", data.path(), "--batch-size", "32"})
                          .json();
  BOOST_REQUIRE(report["runs"].size() == 4);
  for (const json& run : report["runs"]) {
    BOOST_TEST(run["examples"] == 3 * StripeImages::count);
    BOOST_TEST(run["simulated"] == false);
    if (run["mode"] != "sync") continue;
    BOOST_TEST(run["max_staleness"] == 0);
    BOOST_TEST(run["seconds_to_target"] > 0);
    BOOST_TEST((run["contributions_dropped"] > 0) == (run["backup_workers"] > 0));
  }
  BOOST_TEST(json::parse(file_content(scratch / "report/report.json")) == report);
  check_contains(file_content(scratch / "report/report.html"),
                 {"Loss against time", "Distribution of step times", "Speed-up against backups"});
}

BOOST_AUTO_TEST_CASE(simulated_figures_are_marked_and_checked_against_real_ones) {
  const StripeImages data;
  const Answer answer =
      compare({"--workers", "2",         "--modes", "sync",       "--backups",          "0", "--straggle",
               "none",      "--batches", "11",      "--simulate", "--simulate-workers", "4", "--simulate-ps",
               "1",         "--",        "--data",  data.path(),  "--batch-size",       "8"});
  BOOST_REQUIRE_MESSAGE(answer.status == 0, answer.err);
  check_contains(answer.out, {"Larger clusters [SIMULATED]", "+9.5%"});

  const json report = json::parse(file_content(scratch / "report/report.json"));
  const json& real = report["runs"].at(0);
  BOOST_TEST(real["examples"] == 12 * 8);
  const double ratio =
      real["predicted"]["examples_per_second"].get<double>() / real["examples_per_second"].get<double>();
  const json& simulation = report["simulation"];
  BOOST_CHECK_CLOSE(simulation["error"]["throughput_worst"].get<double>(), std::abs(ratio - 1), 1e-6);
  BOOST_TEST(simulation["costs"]["read_bytes"] == 4 * (785 * 512 + 513 * 256 + 257 * 10));
  BOOST_TEST(simulation["runs"].size() == 2 * 6);
  BOOST_TEST(simulation["runs"].back()["simulated"] == true);
  BOOST_TEST(simulation["backup_curves"].back()["workers"] == 50);
}

BOOST_AUTO_TEST_CASE(bad_flags_are_refused_before_any_run) {
  check_refusal(compare({"--job", "nonesuch"}), {"unknown job", "mlp"});
  check_refusal(compare({"--job", scratch / "gone"}), {"is not a program"});
  check_refusal(compare({"--workers", "2,0"}), {"--workers"});
  check_refusal(compare({"--modes", "sync,eager"}), {"eager"});
  check_refusal(compare({"--straggle", "none", "--straggle", "often"}), {"often"});
  check_refusal(compare({"--workers", "4,2", "--straggle", "worker:2=1ms"}), {"only workers 0 to 1"});
  check_refusal(compare({"--workers", "2,3", "--batches", "5"}), {"at least 6"});
  check_refusal(compare({"--ps", "0"}), {"--backups 0"});
  check_refusal(compare({"--", "--run-dir", "run"}), {"--run-dir"});
  set_file_content(scratch / "report", "a file");
  check_refusal(compare({}), {scratch / "report"});
}

BOOST_AUTO_TEST_CASE(a_failing_job_ends_the_study_with_its_cause) {
  check_refusal(compare({"--job", job("echo 'no such data' >&2; exit 2")}), {"no such data"});
  check_refusal(compare({"--job", job("echo 'out of luck' >&2; exit 1")}), {"status 1", "out of luck"}, 1);
  check_refusal(compare({"--job", job("kill -9 $$")}), {"signal 9"}, 1);
  check_refusal(compare({"--job", job("echo hello")}), {"tensact::Job::main"}, 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::testing

#include "invoke.hpp"

namespace tensact::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

BOOST_AUTO_TEST_SUITE(commands)

BOOST_AUTO_TEST_CASE(help_and_version_go_to_stdout) {
  const Answer help = ask_tensact({"--help"});
  BOOST_TEST(help.status == 0);
  check_contains(help.out, {"train", "status", "inspect", "export", "keygen", "bench"});
  BOOST_TEST(ask_tensact({"--version"}).out.starts_with("tensact 0."));
  check_contains(ask_tensact({"train", "--help"}).out, {"mlp"});
  check_contains(ask_tensact({"train", "mlp", "--help"}).out, {"--workers"});
  check_contains(ask_tensact({"bench", "--help"}).out, {"replication", "null_step"});
}

BOOST_AUTO_TEST_CASE(bad_usage_is_one_line_that_says_what_to_do) {
  check_refusal(ask_tensact({}), {"name a command", "train"});
  check_refusal(ask_tensact({"fly"}), {"unknown command \"fly\"", "status"});
  check_refusal(ask_tensact({"--fly"}), {"--fly", "--help"});
  check_refusal(ask_tensact({"status"}), {"RUN_DIR", "tensact status --help"});
  check_refusal(ask_tensact({"export", "run"}), {"--output"});
  check_refusal(ask_tensact({"train"}), {"name a job", "mlp"});
  check_refusal(ask_tensact({"train", "--workers", "2"}), {"name a job"});
  check_refusal(ask_tensact({"train", "nonesuch"}), {"unknown job \"nonesuch\"", "mlp"});
  check_refusal(ask_tensact({"train", "../cli/tensact"}), {"unknown job"});
}

BOOST_AUTO_TEST_CASE(bad_paths_are_named) {
  const ScratchDirectory empty;
  check_refusal(ask_tensact({"inspect", empty / "gone"}), {empty / "gone", "No such file"});
  check_refusal(ask_tensact({"inspect", empty.path()}), {empty.path().native()});
  check_refusal(ask_tensact({"status", empty.path(), "--json"}), {empty.path().native()});
  check_refusal(ask_tensact({"export", empty.path(), "-o", empty / "model"}), {empty.path().native()});
}

BOOST_AUTO_TEST_CASE(a_full_stdout_is_a_failure) {
  check_refusal(answer_of("sh", {"-c", R"("$0" --help >/dev/full)", built("tensact")}), {"standard output"}, 1);
}

BOOST_AUTO_TEST_CASE(an_installed_program_finds_its_jobs_and_hands_them_everything) {
  const ScratchDirectory prefix;
  fs::create_directory(prefix / "bin");
  fs::copy_file(built("tensact"), prefix / "bin/tensact");
  write_script(prefix / "libexec/tensact/jobs/echo", "printf '[%s]' \"$@\"; exit 7");
  write_script(prefix / "libexec/tensact/tensact-bench", "echo bench \"$@\"");
  const auto installed = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"LD_LIBRARY_PATH=" + built(""), prefix / "bin/tensact"});
    return answer_of("env", arguments);
  };

  const Answer job = installed({"train", "echo", "--help", "two words", "", "--"});
  BOOST_TEST(job.out == "[--help][two words][][--]");
  BOOST_TEST(job.status == 7);
  BOOST_TEST(installed({"bench", "mlp", "--help"}).out == "bench mlp --help\n");
  check_refusal(installed({"train", "mlp"}), {"the jobs are echo"});
}

BOOST_AUTO_TEST_CASE(inspect_describes_an_idx_file_and_refuses_a_cut_one) {
  const ScratchDirectory scratch;
  set_file_content(scratch / "array", idx_bytes({2, 3}, "abcdef"));
  const json array = ask_tensact({"inspect", scratch / "array", "--json"}).json();
  BOOST_TEST(array["dtype"] == "uint8");
  BOOST_TEST(array["shape"] == json({2, 3}));
  BOOST_TEST(array["crc32"] == "2f46da83");  // From Python's zlib.crc32.
  check_contains(ask_tensact({"inspect", scratch / "array"}).out, {"uint8 [2, 3]"});

  set_file_content(scratch / "cut", idx_bytes({2, 3}, "abcde"));
  check_refusal(ask_tensact({"inspect", scratch / "cut"}), {scratch / "cut"});
}

BOOST_AUTO_TEST_CASE(inspect_describes_word_vectors_and_arrays_and_names_a_bad_line) {
  const fs::path fixtures = directory_from("TENSACT_SOURCE_DIR") / "tests/formats/fixtures";
  const auto inspect = [&](const char* name) { return ask_tensact({"inspect", fixtures / name, "--json"}); };
  BOOST_TEST(inspect("vectors/glove.txt.gz").json() == json({{"kind", "glove"},
                                                             {"path", (fixtures / "vectors/glove.txt.gz").string()},
                                                             {"gzipped", true},
                                                             {"dtype", "float32"},
                                                             {"shape", {3, 3}},
                                                             {"first_words", {"the", "café", "1990"}},
                                                             {"repeated_words", 0}}));
  BOOST_TEST(inspect("vectors/word2vec.bin").json()["kind"] == "word2vec-binary");
  BOOST_TEST(inspect("vectors/header-trailing-space-crlf.vec").json()["kind"] == "word2vec-text");
  BOOST_TEST(inspect("arrays/i8.npy").json()["shape"] == json({4, 3, 2}));
  BOOST_TEST(inspect("arrays/narrow.safetensors").json()["tensors"][1]["name"] == "half");
  check_contains(ask_tensact({"inspect", fixtures / "vectors/repeated-word.txt"}).out,
                 {"float32 [3, 3]", "the, café, 1990", "no row: 1"});
  check_contains(ask_tensact({"inspect", fixtures / "python.safetensors"}).out, {"dense/kernel", "[2, 3]"});
  check_refusal(inspect("vectors/bad-short-row.txt"), {"bad-short-row.txt:3: "});
  check_refusal(inspect("vectors/bad-header-count.vec"), {"5 rows announced, 3 found"});
}

BOOST_AUTO_TEST_CASE(odd_names_stay_text) {
  const ScratchDirectory scratch;
  const std::string path = scratch / "caf\xc3\xa9\n\x1b[2J\"\xff";
  const std::string shown = "caf\xc3\xa9\\x0a\\x1b[2J\"\\xff";
  check_refusal(ask_tensact({"inspect", path}), {shown});
  check_refusal(ask_tensact({"train", path}), {shown});
  set_file_content(path, idx_bytes({1}, "a"));
  check_contains(ask_tensact({"inspect", path}).out, {shown});
  BOOST_TEST(ask_tensact({"inspect", "--json", path}).json()["path"] == scratch / "caf\xc3\xa9\n\x1b[2J\"\xef\xbf\xbd");
}

BOOST_AUTO_TEST_CASE(keygen_writes_a_private_key_and_keeps_an_existing_one) {
  const ScratchDirectory scratch;
  const std::string key = scratch / "job.key";
  BOOST_TEST(ask_tensact({"keygen", key}).status == 0);
  BOOST_CHECK(fs::status(key).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  const std::string content = file_content(key);
  check_refusal(ask_tensact({"keygen", key}), {key});
  BOOST_TEST(file_content(key) == content);
}

BOOST_AUTO_TEST_CASE(the_cnn_job_learns_the_same_weights_in_one_process_and_on_two_workers) {
  const StripeImages data;
  const ScratchDirectory scratch;
  const auto weights = [&](const std::string& steps, const std::string& flag) {
    const std::string run = scratch / (steps + flag);
    ask_tensact({"train", "cnn", "--data", data.path(), "--batch-size", "16", "--steps", steps, flag, "2", "--run-dir",
                 run, "--json"})
        .json();
    BOOST_TEST(ask_tensact({"export", run, "-o", run + "-model"}).status == 0);
    return file_content(run + "-model/model.safetensors");
  };
  const std::string alone = weights("3", "--batches-per-step");
  BOOST_CHECK(alone == weights("3", "--workers"));
  BOOST_CHECK(alone != weights("2", "--batches-per-step"));
}

BOOST_AUTO_TEST_CASE(a_finished_run_can_be_asked_inspected_and_exported) {
  const StripeImages data;
  const ScratchDirectory scratch;
  const std::string run = scratch / "run";
  ask_tensact({"train", "mlp", "--data", data.path(), "--workers", "2", "--steps", "3", "--run-dir", run, "--json"})
      .json();

  const json status = ask_tensact({"status", run, "--json"}).json();
  BOOST_TEST(status["step"] == 3);
  BOOST_TEST(status["running"] == false);
  BOOST_TEST(status["generation"].is_number());
  BOOST_TEST(status["tasks"].size() == 4);
  for (const json& task : status["tasks"]) {
    BOOST_TEST(task["pid"] > 0);
    BOOST_TEST(task["state"] == "exited");
    BOOST_TEST((task.contains("role") && task.contains("index") && task.contains("address")));
    BOOST_TEST(task["waits_for"] == "");
  }
  check_contains(ask_tensact({"status", run}).out, {"ended at step 3", "chief:0", "worker:1", "ps:0"});

  const json checkpoint = ask_tensact({"inspect", run, "--json"}).json();
  BOOST_TEST(checkpoint["progress"]["examples"] == 3 * 2 * 128);
  BOOST_TEST(checkpoint["variables"].size() == 6);
  BOOST_TEST(checkpoint["checkpoints"].size() == 1);
  check_contains(ask_tensact({"inspect", checkpoint["path"]}).out, {"verified", "dense0/kernel", "[784, 512]"});

  BOOST_TEST(ask_tensact({"export", run, "-o", scratch / "model"}).status == 0);
  BOOST_TEST(fs::file_size(scratch / "model/model.safetensors") > 4 * (785 * 512 + 513 * 256 + 257 * 10));

  const std::string file = checkpoint["files"].back()["name"];
  const fs::path damaged = fs::path(checkpoint["path"]) / file;
  std::string bytes = file_content(damaged);
  bytes.back() ^= 1;
  set_file_content(damaged, bytes);
  check_refusal(ask_tensact({"inspect", run}), {file});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::testing

// The `word2vec`, `lm` and `text` jobs, on small generated texts.
#include <fmt/core.h>

#include <cmath>
#include <iterator>
#include <random>
#include <tensact/formats/checkpoint.hpp>

#include "invoke.hpp"

namespace tensact::testing {
namespace {

using namespace std::string_literals;

struct Jobs : ScratchDirectory {
  /// `flags` are separated by spaces.
  Answer train(const std::string& flags) const {
    std::istringstream words("train " + flags + " --json --data " + *this / "data");
    return ask_tensact({std::istream_iterator<std::string>(words), {}});
  }

  /// Trains in the run directory `name`, and gives the bytes of the weights.
  std::string weights_after(const std::string& flags, const std::string& name) const {
    train(flags + " --run-dir " + *this / name).json();
    BOOST_TEST(ask_tensact({"export", *this / name, "-o", *this / "model"}).status == 0);
    return file_content(*this / "model/model.safetensors");
  }

  /// Runs of 25 words from one of four topics, each of which has the words "a0" to "a19", or "b0" and so on.
  void write_topics() {
    std::string text;
    for (int run = 0; run < 2000; ++run) {
      const char topic = "abcd"[random() % 4];
      for (int i = 0; i < 25; ++i) text += fmt::format("{}{} ", topic, random() % 20);
    }
    set_file_content(*this / "data", text);
  }

  /// All 50 words are equally likely, so a unigram model's perplexity is 50. Each has two successors, so the best is 2.
  void write_chain() {
    std::string text;
    for (std::uint64_t i = 0, word = 0; i < 40'000; ++i, word = (7 * word + random() % 2) % 50) {
      text += fmt::format("w{} ", word);
    }
    set_file_content(*this / "data", text);
  }

  /// One word of each line gives its label away.
  void write_reviews() {
    std::string text;
    for (int i = 0; i < 600; ++i) {
      text += fmt::format("{}\tThe film{} was {}.\n", i < 300 ? "pos" : "neg", random() % 5, i < 300 ? "good" : "bad");
    }
    set_file_content(*this / "data", text);
  }

  std::mt19937 random{1};
};

BOOST_FIXTURE_TEST_SUITE(text_jobs, Jobs)

BOOST_AUTO_TEST_CASE(word2vec_puts_the_words_of_a_topic_together) {
  write_topics();
  for (const std::string model : {"cbow", "skipgram"}) {
    const Answer answer = train("word2vec --dimensions 16 --model " + model + " --output " + *this / "vectors");
    BOOST_TEST(answer.json()["examples"] == 5 * 500);
    check_contains(answer.err, {"50000 words"});
    std::istringstream messages(answer.err);
    int lists = 0;
    for (std::string line; std::getline(messages, line);) {
      if (!line.starts_with("nearest to ")) continue;
      BOOST_TEST(std::ranges::count(line.substr(11), line[11]) == 6, line);
      ++lists;
    }
    BOOST_TEST(lists > 1);
    const std::string vectors = file_content(*this / "vectors");
    BOOST_TEST(vectors.starts_with("80 16\n"));
    BOOST_TEST(std::ranges::count(vectors, '\n') == 81);
  }
}

BOOST_AUTO_TEST_CASE(word2vec_writes_the_same_vectors_on_a_cluster_and_after_a_resume) {
  write_topics();
  const auto vectors_after = [this](const std::string& flags) {
    std::filesystem::remove(*this / "vectors");
    const Answer answer = train("word2vec --dimensions 512 --output " + *this / "vectors " + flags);
    answer.json();
    BOOST_TEST(answer.err.find("50000 words") == answer.err.rfind("50000 words"));
    return file_content(*this / "vectors");
  };
  const std::string expected = vectors_after("--epochs 2 --batches-per-step 2");
  BOOST_CHECK(vectors_after("--steps 9 --workers 2 --ps 2 --run-dir " + *this / "run") != expected);
  BOOST_CHECK(vectors_after("--epochs 2 --workers 3 --ps 0 --run-dir " + *this / "run") == expected);
  check_contains(train("word2vec --window 2 --output " + *this / "vectors --run-dir " + *this / "run").err,
                 {"another data set"});
}

BOOST_AUTO_TEST_CASE(word2vec_survives_batches_from_which_every_word_is_dropped) {
  set_file_content(*this / "data", "a b a b");
  const nlohmann::json result = train("word2vec --min-count 1 --subsample 1e-9 --output " + *this / "vectors").json();
  BOOST_TEST(result["loss"] == 0);
  BOOST_TEST(file_content(*this / "vectors").starts_with("2 128\n"));
}

BOOST_AUTO_TEST_CASE(lm_comes_near_the_best_perplexity_with_both_softmaxes) {
  write_chain();
  for (const std::string flags : {"--softmax full", "--softmax sampled --workers 2 --ps 2", "--workers 2 --ps 2"}) {
    const double perplexity =
        train("lm --units 32 --dimensions 16 --samples 32 --epochs 8 " + flags).json()["test_perplexity"];
    BOOST_TEST(perplexity > 1.95, flags << ": " << perplexity);
    BOOST_TEST(perplexity < 2.6, flags << ": " << perplexity);
  }
}

BOOST_AUTO_TEST_CASE(lm_has_the_same_weights_on_any_number_of_ps_tasks) {
  write_chain();
  for (const std::string softmax : {"full", "sampled"}) {
    const std::string job = "lm --units 16 --samples 8 --softmax " + softmax;
    const std::string expected = weights_after(job + " --steps 6 --batches-per-step 2", softmax + "-alone");
    BOOST_CHECK(weights_after(job + " --steps 3 --workers 2 --ps 2", softmax) != expected);
    BOOST_CHECK(weights_after(job + " --steps 6 --workers 1 --ps 3", softmax) == expected);
  }
}

BOOST_AUTO_TEST_CASE(text_learns_its_own_vectors) {
  write_reviews();
  BOOST_TEST(train("text").json()["test_accuracy"] == 1);
  BOOST_TEST(train("text --workers 2 --ps 2").json()["test_accuracy"] == 1);
}

BOOST_AUTO_TEST_CASE(gradients_stay_sparse_in_every_mode) {
  write_reviews();
  for (const std::string flags :
       {"--mode async --ps 2", "--mode bounded --staleness 1", "--backup-workers 1", "--ps 0"}) {
    const std::string run = *this / "run";
    std::filesystem::remove_all(run);
    const Answer answer = train(fmt::format("text --dimensions 4096 --workers 2 --run-dir {} {}", run, flags));
    BOOST_TEST(answer.json()["examples"] == 5 * 540, flags);
    BOOST_TEST(answer.json()["test_accuracy"] == 1, flags);
    BOOST_TEST(answer.err.find("dense,") == std::string::npos, answer.err);
    // Only sparse updates leave a slot as a list of rows.
    check_contains(file_content(list_checkpoints(run).back() / "manifest.json"), {"embedding:adam/m:ids"});
  }
}

BOOST_AUTO_TEST_CASE(text_takes_frozen_or_trainable_vectors_and_counts_unknown_words) {
  write_reviews();
  // With these, the two classes look alike, until the vectors are trained.
  set_file_content(*this / "alike", "the 1 0\ngood 0 1\nbad 0 1\nwas 1 1\n");
  BOOST_TEST(train("text --vectors " + *this / "alike").json()["test_accuracy"] == 1);
  BOOST_TEST(train("text --freeze --vectors " + *this / "alike").json()["test_accuracy"] < 0.7);

  set_file_content(*this / "apart", "the 1 0\ngood 0 1\nbad 0 -1\n");
  const Answer frozen = train("text --workers 2 --freeze --vectors " + *this / "apart");
  BOOST_TEST(frozen.json()["test_accuracy"] == 1);
  check_contains(frozen.err, {"2400 words, of which 1200 are unknown"});
}

BOOST_AUTO_TEST_CASE(each_job_reads_the_encoding_that_it_is_given) {
  std::string text = "v1,v2\n";
  for (int i = 0; i < 20; ++i) text += "caf\xe9 noir,d\xe9j\xe0\nth\xe9 vert,jamais\n";
  set_file_content(*this / "data", text);
  for (const std::string& job :
       {"text --header --label 1"s, "lm --length 2 --units 4"s, "word2vec --output " + *this / "vectors"}) {
    check_refusal(train(job), {"data: line 2: this is not UTF-8", "--encoding"});
    train(job + " --steps 1 --encoding latin1").json();
  }
  check_contains(file_content(*this / "vectors"), {"\ncafé "});

  set_file_content(*this / "vectors", "caf\xe9 1.0 0.0\nth\xe9 0.0 1.0\n");
  const std::string job = "text --label v2 --encoding latin1 --vectors " + *this / "vectors";
  check_refusal(train(job), {"vectors: line 1: ", "--vectors-encoding"});
  check_contains(train(job + " --vectors-encoding latin1").err, {"80 words, of which 40 are unknown", "déjà, jamais"});
}

BOOST_AUTO_TEST_CASE(a_run_of_version_1_resumes) {
  const std::filesystem::path stored = directory_from("TENSACT_SOURCE_DIR") / "tests/deploy/fixtures/text-v1";
  std::filesystem::copy(stored / "reviews.tsv", *this / "data");
  std::filesystem::copy(stored / "run", *this / "run", std::filesystem::copy_options::recursive);
  const Answer answer = train("text --dimensions 2 --steps 25 --run-dir " + *this / "run");
  BOOST_TEST(answer.json()["steps"] == 25);
  check_contains(answer.err, {"restored step 20"});
}

BOOST_AUTO_TEST_CASE(bad_flags_and_files_are_refused_before_training) {
  set_file_content(*this / "data", "a\tone two\nthree\n");
  check_refusal(train("text"), {"data:2: expected a label"});
  check_refusal(train("text --freeze"), {"--freeze needs --vectors"});
  check_refusal(ask_tensact({"train", "text"}), {"--data"});
  check_refusal(train("lm"), {"4 words are too few"});
  check_refusal(train("lm --softmax half"), {"--softmax: expected full|sampled"});
  check_refusal(train("word2vec"), {"a count of at least 5"});
  check_refusal(train("word2vec --window 0"), {"--window", "from 1 to 1000"});
  check_refusal(train("word2vec --subsample nan"), {"--subsample"});
  for (const char* output : {"gone/vectors", "data", "data/vectors", "."}) {
    check_refusal(train("word2vec --min-count 1 --workers 2 --output " + *this / output), {"another --output"});
  }
  check_contains(ask_tensact({"train", "word2vec", "--help"}).out, {"--model cbow|skipgram", "(0.001)"});
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tensact::testing

// The text jobs on Debian's dict-gcide, and on a text that is larger than their memory.
#include <fmt/core.h>

#include <cmath>
#include <random>
#include <tensact/train/text_datasets.hpp>

#include "tests/cli/invoke.hpp"

namespace tensact::testing {
namespace {

/// Of the last twentieth of the text, by the counts of the rest.
double unigram_perplexity(const Corpus& corpus) {
  const std::int64_t seen = corpus.size() - corpus.size() / 20;
  std::vector<double> counts(corpus.words().size() + 1, 0.5);
  for (const std::int32_t row : corpus.rows(0, seen)) ++counts[row + 1];
  double surprise = 0;
  for (const std::int32_t row : corpus.rows(seen, corpus.size() - seen)) {
    surprise -= std::log(counts[row + 1] / static_cast<double>(seen));
  }
  return std::exp(surprise / static_cast<double>(corpus.size() - seen));
}

BOOST_AUTO_TEST_CASE(the_dictionary_has_the_fingerprint_that_runs_of_version_1_hold) {
  BOOST_TEST(open_corpus(dictionary_path, {.max_words = 1999}).fingerprint() == "text 0a5510baf3d05063, 1999 rows");
}

BOOST_AUTO_TEST_CASE(word2vec_streams_a_text_of_600_mb) {
  const ScratchDirectory scratch;
  std::mt19937 random(1);
  std::string megabyte;
  while (megabyte.size() < 1'000'000) megabyte += fmt::format("w{} ", random() % 1000);
  std::ofstream text(scratch / "text");
  for (int i = 0; i < 600; ++i) text << megabyte;
  text.close();
  // A limit on its data is one on what it allocates. The words' rows alone would take 490 MB.
  const Answer answer =
      answer_of("prlimit", {"--data=200000000", built("tensact"), "train", "word2vec", "--data", scratch / "text",
                            "--output", scratch / "vectors", "--steps", "100", "--threads", "2", "--json"});
  BOOST_TEST(answer.json()["steps"] == 100);
  BOOST_TEST(file_content(scratch / "vectors").starts_with("1000 128\n"));
}

BOOST_AUTO_TEST_CASE(lm_beats_a_unigram_model_on_the_dictionary_with_both_softmaxes) {
  const double unigram = unigram_perplexity(open_corpus(dictionary_path, {.max_words = 9999}));
  for (const char* softmax : {"full", "sampled"}) {
    const Answer answer =
        ask_tensact({"train", "lm", "--softmax", softmax, "--workers", "2", "--ps", "2", "--steps", "200", "--json"});
    const double perplexity = answer.json()["test_perplexity"];
    BOOST_TEST_MESSAGE(softmax << ": " << perplexity << " against " << unigram);
    BOOST_TEST(perplexity < 0.6 * unigram);
  }
}

}  // namespace
}  // namespace tensact::testing

// An LSTM language model, trained through a full softmax that works beside its shards, or through a sampled one.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <tensact/tensact.hpp>

namespace ta = tensact;

namespace {

/// A sampled softmax seldom gets to correct a rare word, so its bias starts where a unigram model's would be.
ta::Tensor log_shares(const ta::Corpus& corpus) {
  std::vector<std::int64_t> counts = corpus.counts();
  const std::int64_t others = corpus.size() - std::reduce(counts.begin(), counts.end());
  counts.insert(counts.begin(), others + 1);
  std::vector<float> shares(counts.size());
  std::ranges::transform(counts, shares.begin(), [&](double count) { return std::log(count / corpus.size()); });
  return {{std::ssize(shares)}, shares};
}

/// What `sharded_softmax_loss` takes the softmax of. It has a kernel and a bias for each part.
ta::Value sharded_logits(const ta::Value& x) {
  std::vector<ta::Variable> own = x.graph().variables();
  std::erase_if(own, [](const ta::Variable& v) { return !v.name().starts_with("softmax/"); });
  ta::Values parts;
  for (std::size_t i = 0; i < own.size(); i += 2) parts.push_back(ta::matmul(x, own[i]) + own[i + 1]);
  return ta::concat(parts, 1);
}

}  // namespace

int main(int argc, char** argv) {
  std::string softmax = "full";
  std::int64_t vocabulary = 10'000;
  std::int64_t dimensions = 128;
  std::int64_t units = 256;
  std::int64_t length = 20;
  std::int64_t samples = 512;
  const ta::JobDefaults defaults{
      .data = ta::dictionary_path,
      .epochs = 1,
      .batch_size = 32,
      .flags = {{.name = "--softmax", .target = &softmax, .help = "To train with", .choices = {"full", "sampled"}},
                {"--samples", &samples, "Of a sampled softmax", 1, 1e6},
                {"--vocabulary", &vocabulary, "The most frequent words, with one that stands for all others", 2},
                {"--dimensions", &dimensions, "Of a word's vector", 1, 65536},
                {"--units", &units, "Of the LSTM", 1, 65536},
                {"--length", &length, "Words in an example", 1, 65536}}};

  return ta::Job{"lm", defaults}.main(argc, argv, [&](ta::Trainer& t) {
    const ta::Corpus corpus = ta::open_corpus(t.data_path(), {.max_words = vocabulary - 1, .encoding = t.encoding()});
    const std::int64_t classes = std::ssize(corpus.words()) + 1;
    auto [words, next_words] = t.input(ta::next_word_dataset(corpus, length));
    t.before_training([corpus] { std::cerr << corpus.summary(); });

    // The lookup is outside the loop, where its gradient stays sparse.
    const auto small = ta::Initializer::uniform(-0.05, 0.05);
    auto table = t.graph().variable("embedding", ta::float32, {classes, dimensions}, small);
    auto inputs = ta::embedding_lookup(table, ta::transpose(words));
    const ta::LSTMCell cell(t.graph(), dimensions, units, "lstm");
    const auto step = [&](const ta::Values& state, const ta::Values& x) {
      const ta::Values next = cell(x[0], state);
      return ta::ScanResult{next, {next[0]}};
    };
    const auto [last, states] = ta::scan(step, cell.zero_state(inputs), {inputs});
    auto hidden = ta::reshape(states[0], {-1, units});
    auto labels = ta::reshape(ta::transpose(next_words), {-1});

    ta::Value exact;
    ta::Value trained;
    ta::Value next_logits;
    if (softmax == "full") {
      trained = exact = ta::sharded_softmax_loss(hidden, labels, classes, "softmax");
      next_logits = sharded_logits(last[0]);
    } else {
      auto weights = t.graph().variable("softmax/weights", ta::float32, {classes, units}, small);
      auto bias = t.graph().variable("softmax/bias", log_shares(corpus));
      const auto sampler = ta::ClassSampler::log_uniform(classes);
      trained = ta::sampled_softmax_loss(weights, bias, labels, hidden, sampler, samples);
      exact = ta::softmax_cross_entropy(ta::matmul(hidden, ta::transpose(weights)) + bias, labels);
      next_logits = ta::matmul(last[0], ta::transpose(weights)) + bias;
    }
    // The exported model gives the word that follows each row of ids. An id is the number of its class.
    t.output("probabilities", ta::softmax(next_logits));
    t.signature().classes = corpus.words();
    t.signature().classes.insert(t.signature().classes.begin(), "<unknown>");
    t.metric("perplexity", ta::mean(exact), [](double loss) { return std::exp(loss); });
    t.minimize(ta::mean(trained), ta::Adam{5e-3});
  });
}

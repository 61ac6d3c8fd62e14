// A classifier for lines of a label and a text: a dense layer over the mean of the words' vectors.
#include <iostream>
#include <tensact/tensact.hpp>

namespace ta = tensact;

int main(int argc, char** argv) {
  std::filesystem::path vectors;
  std::string vectors_encoding;
  bool freeze = false;
  std::int64_t dimensions = 64;
  const ta::JobDefaults defaults{
      .data = "",
      .batch_size = 32,
      .flags = {{"--vectors", &vectors, "Word vectors to start from: GloVe, fastText .vec or word2vec"},
                {"--vectors-encoding", &vectors_encoding, "What --encoding is for --data"},
                {"--freeze", &freeze, "Leave those as they are"},
                {"--dimensions", &dimensions, "Of a word's vector, without --vectors", 1, 65536}}};

  return ta::Job{"text", defaults}.main(argc, argv, [&](ta::Trainer& t) {
    if (freeze && vectors.empty()) throw ta::InvalidArgument("--freeze needs --vectors");
    if (!vectors_encoding.empty() && vectors.empty()) throw ta::InvalidArgument("--vectors-encoding needs --vectors");
    const auto known = vectors.empty() ? std::nullopt : std::optional(ta::read_vocabulary(vectors, vectors_encoding));
    ta::LabelledLines lines = t.open_lines(known);
    t.before_training([summary = lines.summary] { std::cerr << summary; });

    auto table = known ? t.graph().variable("embedding", ta::from_file(vectors, {.encoding = vectors_encoding}),
                                            {.trainable = !freeze})
                       : t.graph().variable("embedding", ta::float32, {lines.vocabulary.size(), dimensions},
                                            ta::Initializer::uniform(-0.05, 0.05));
    const std::int64_t classes = std::ssize(lines.classes);
    auto [words, lengths, labels] = t.input<3>(ta::lines_dataset(std::move(lines)));
    auto logits = ta::dense(ta::embedding_bag(table, words, lengths), classes, "dense");
    t.output("probabilities", ta::softmax(logits));
    t.metric("accuracy", ta::accuracy(logits, labels));
    t.minimize(ta::mean(ta::softmax_cross_entropy(logits, labels)), ta::Adam{1e-2});
  });
}

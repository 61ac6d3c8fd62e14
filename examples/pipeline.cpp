// Two worker processes augment images, and this process classifies them in batches and counts the right answers.
#include <algorithm>
#include <iostream>
#include <random>
#include <tensact/tensact.hpp>

namespace ta = tensact;

namespace {

constexpr std::int64_t side = 8;

/// A stand-in for a data set: an image of class c is bright in row c.
class Stripes : public ta::Source {
 public:
  explicit Stripes(std::int64_t count) : count_(count) {}

  bool produce(ta::Emit& emit) override {
    const std::int64_t label = made_ % side;
    auto image = ta::Tensor::full(ta::float32, {side, side}, 0);
    std::ranges::fill(image.mutable_values<float>().subspan(label * side, side), 1.0F);
    emit({.tensors = {image, ta::Tensor::scalar(label)}});
    return ++made_ < count_;
  }

 private:
  std::int64_t count_;
  std::int64_t made_ = 0;
};

/// Emits each image, and a noisy copy of it.
class Augment : public ta::Stage {
 public:
  explicit Augment(float noise) : noise_(0, noise) {}

  void process(ta::Item item, ta::Emit& emit) override {
    emit(item);
    item.tensors[0] = item.tensors[0].copy();
    for (float& pixel : item.tensors[0].mutable_values<float>()) pixel += noise_(random_);
    emit(std::move(item));
  }

 private:
  std::mt19937 random_{std::random_device()()};
  std::normal_distribution<float> noise_;
};

}  // namespace

int main() {
  ta::serve_if_task();
  const ta::LocalCluster cluster({.ps = 0, .workers = 2});

  ta::Graph graph;
  const auto images = graph.placeholder("images", ta::float32, {ta::unknown, side, side});
  const auto labels = graph.placeholder("labels", ta::int64, {ta::unknown});
  const auto hits = ta::sum(ta::cast(ta::equal(ta::argmax(ta::sum(images, 2), 1), labels), ta::int64));
  ta::Executor executor(graph, cluster);

  double right = 0;
  const ta::PipelineReport report =
      ta::Pipeline{cluster}
          .source<Stripes>(5000)
          .then<Augment>(0.1F, {.replicas = 4, .ordered = true, .on = "worker:*", .on_error = ta::restart})
          .batch(128)
          .run_graph(executor, {images, labels}, {hits})
          .sink([&](const ta::Item& batch) { right += batch.tensors[0].item(); })
          .run();
  std::cout << to_string(report) << right << " of 10000 images are classified right\n";
  return right == 10'000 ? 0 : 1;
}

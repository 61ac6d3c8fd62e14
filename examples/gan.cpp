// A generative adversarial network that learns a normal distribution. Two optimizers take turns on one graph, each
// with its own loss and variables.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <tensact/tensact.hpp>

namespace ta = tensact;

namespace {

constexpr double real_mean = 2;
constexpr double real_deviation = 0.5;
constexpr std::int64_t batch = 256;

ta::Value network(const ta::Value& x, const std::string& name) {
  return ta::dense(ta::tanh(ta::dense(x, 16, name + "/hidden")), 1, name + "/output");
}

/// One step for the variables of one network. The other network stays as it is.
ta::Value improve(const std::string& name, const ta::Value& loss, const ta::Optimizer& optimizer) {
  std::vector<ta::Variable> own = loss.graph().variables();
  std::erase_if(own, [&](const ta::Variable& v) { return !v.name().starts_with(name); });
  return optimizer.apply(ta::gradients(loss, own), own);
}

void print_histograms(const ta::Tensor& real, const ta::Tensor& fake) {
  std::printf("\n      %-32s generated\n", "real");
  for (int bin = 2; bin <= 14; ++bin) {
    const auto bar = [bin](const ta::Tensor& samples) {
      const auto count =
          std::ranges::count_if(samples.values<float>(), [bin](float x) { return std::lround(4 * x) == bin; });
      return std::string(count / 2, '#');
    };
    std::printf("%4.2f  %-32s %s\n", bin / 4.0, bar(real).c_str(), bar(fake).c_str());
  }
}

}  // namespace

int main() {
  const ta::Graph g(/*seed=*/1);
  auto real = ta::random_normal(g, ta::float32, {batch, 1}, real_mean, real_deviation);
  auto fake = network(ta::random_normal(g, ta::float32, {batch, 4}), "generator");

  // The critic gives each sample a logit for being real. softplus(-logit) is -log(probability).
  auto logits = ta::split(network(ta::concat({real, fake}), "critic"), 2);
  auto critic_loss = ta::mean(ta::softplus(-logits[0]) + ta::softplus(logits[1]));
  auto generator_loss = ta::mean(ta::softplus(-logits[1]));
  auto critic_step = improve("critic", critic_loss, ta::Adam(1e-2, {.beta1 = 0.5}));
  auto generator_step = improve("generator", generator_loss, ta::Adam(5e-4, {.beta1 = 0.5}));

  auto mean = ta::mean(fake);
  auto deviation = ta::sqrt(ta::mean(ta::square(fake - mean)));
  ta::Executor executor(g);
  std::vector<ta::Tensor> seen;
  for (int i = 0; i <= 2000; ++i) {
    executor.run(critic_step);
    executor.run(generator_step);
    if (i % 400 != 0) continue;
    seen = executor.run({mean, deviation, real, fake});
    std::printf("step %4d: mean %5.2f, deviation %4.2f\n", i, seen[0].item(), seen[1].item());
  }
  print_histograms(seen[2], seen[3]);
  return std::abs(seen[0].item() - real_mean) < 0.25 && std::abs(seen[1].item() - real_deviation) < 0.15 ? 0 : 1;
}

// One model, split across two worker processes. It learns a sine wave, exactly as it does in one process.
#include <cstdio>
#include <tensact/tensact.hpp>

namespace ta = tensact;

namespace {

struct Model {
  ta::Value loss;
  ta::Value step;
};

/// Each half keeps its variables, its gradients and its updates. Only `hidden` and its gradient pass between them.
Model build_model(const std::string& first_device, const std::string& second_device) {
  ta::Graph g(/*seed=*/1);
  auto x = ta::random_uniform(g, ta::float32, {64, 1}, -3, 3);
  ta::Value hidden;
  {
    const ta::DeviceScope scope = g.device(first_device);
    hidden = ta::tanh(ta::dense(x, 32, "first"));
  }
  const ta::DeviceScope scope = g.device(second_device);
  auto y = ta::dense(ta::tanh(ta::dense(hidden, 32, "second")), 1, "output");
  auto loss = ta::mean(ta::square(y - ta::sin(x)));
  return {loss, ta::Adam(1e-2).minimize(loss)};
}

double train_step(ta::Executor& executor, const Model& model) {
  return executor.run({model.loss, model.step})[0].item();
}

}  // namespace

int main() {
  const ta::LocalCluster cluster({.ps = 0, .workers = 2});
  const Model split = build_model("worker:0", "worker:1");
  const Model whole = build_model("", "");
  ta::Executor on_workers(split.loss.graph(), cluster);
  ta::Executor here(whole.loss.graph());

  std::puts("step  loss on two workers  in one process");
  double loss = 0;
  bool same = true;
  for (int i = 0; i <= 300; ++i) {
    loss = train_step(on_workers, split);
    const double reference = train_step(here, whole);
    same = same && loss == reference;
    if (i % 50 == 0) std::printf("%4d  %19.6f  %14.6f\n", i, loss, reference);
  }
  return same && loss < 0.02 ? 0 : 1;
}

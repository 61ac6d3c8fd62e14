// A user's program, which knows only an installed Tensact. With flags it is a training job. Without, it tries its own
// op, optimizer and stage on a cluster, and prints a verdict for each.
#include <unistd.h>

#include <bit>
#include <iostream>

#include "custom_op.hpp"

namespace ta = tensact;

namespace {

void report(const std::string& what, bool holds) { std::cout << what << (holds ? ": ok\n" : ": WRONG\n"); }

bool is_near(const ta::Tensor& scalar, double expected) { return std::abs(scalar.item() - expected) < 1e-5; }

/// Tells which process ran it, and refuses a negative number.
const ta::Op pid_op{
    .name = "outside.pid",
    .shape = ta::same_as_input,
    .cpu =
        [](ta::KernelCall& call) {
          if (call.input(0).item() < 0) throw std::domain_error("below zero");
          call.output().mutable_values<float>()[0] = static_cast<float>(::getpid());
        },
};

void try_op_and_optimizer(const ta::LocalCluster& cluster) {
  ta::Graph g;
  auto w = g.variable("w", ta::Tensor::scalar(0.5F));
  const ta::DeviceScope scope = g.device("worker:1");
  auto y = example::erf(w);
  auto step = example::sign_sgd(0.1).minimize(y);
  ta::Executor executor(g, cluster);
  report("op", is_near(executor.run(y), 0.5204999));
  report("gradient", is_near(executor.run(ta::gradients(y, {w})[0]), (std::erf(0.5001) - std::erf(0.4999)) / 0.0002));
  executor.run(step);
  executor.run(step);
  report("optimizer", is_near(executor.run(w), 0.5 - 0.1 - 0.1 / std::sqrt(2)));

  const ta::Optimizer stamp("stamp",
                            [](ta::Update& u) { u.set(u.value(), u.value().graph().add(pid_op, {u.value()})); });
  executor.run(stamp.minimize(y));
  report("optimizer's process", std::lround(executor.run(w).item()) == cluster.pid("ps:0"));
}

void try_exception(const ta::LocalCluster& cluster) {
  ta::Graph g;
  auto x = g.placeholder("x", ta::float32, {});
  const ta::DeviceScope scope = g.device("worker:1");
  auto pid = g.add(pid_op, {x});
  const std::string place = "outside.cpp:" + std::to_string(__LINE__ - 1);
  ta::Executor executor(g, cluster);
  const auto run_with = [&](float value) {
    return std::lround(executor.run(pid, {{x, ta::Tensor::scalar(value)}}).item());
  };
  report("op's process", run_with(1) == cluster.pid("worker:1"));
  try {
    run_with(-1);
  } catch (const ta::Error& error) {
    const std::string text = error.what();
    std::cout << text << '\n';
    report("exception",
           text.starts_with(place + ": outside.pid: below zero") && text.find("worker:1") != std::string::npos);
  }
  report("run after the exception", run_with(2) == cluster.pid("worker:1"));
}

/// Emits the total so far, and the process that it runs in.
class RunningTotal : public ta::Stage {
 public:
  explicit RunningTotal(double start) : total_(start) {}

  void process(ta::Item item, ta::Emit& emit) override {
    total_ += item.tensors[0].item();
    emit({.tensors = {ta::Tensor::scalar(total_)}, .texts = {std::to_string(::getpid())}});
  }

 private:
  double total_;
};

void try_stage(const ta::LocalCluster& cluster) {
  const auto one_to_ten = [n = 0](ta::Emit& emit) mutable {
    emit({.tensors = {ta::Tensor::scalar(++n)}});
    return n < 10;
  };
  ta::Item last;
  ta::Pipeline(cluster)
      .source(one_to_ten)
      .then<RunningTotal>(100.0, {.on = "worker:0"})
      .sink([&last](ta::Item item) { last = std::move(item); })
      .run();
  report("stage", last.tensors.at(0).item() == 155);
  report("stage's process", std::stoll(last.texts.at(0)) == cluster.pid("worker:0"));
}

/// Points on the curve y = erf(1.5 x).
class Curve : public ta::Dataset {
 public:
  std::vector<ta::Column> columns() const override { return {{"x", ta::float32, {}}, {"y", ta::float32, {}}}; }
  std::int64_t size(ta::Split split) const override { return split == ta::Split::train ? 10'000 : 100; }
  std::string fingerprint() const override { return "curve 1"; }

  std::vector<ta::Tensor> gather(ta::Split split, std::span<const std::int64_t> rows) const override {
    std::vector<float> x;
    std::vector<float> y;
    for (const std::int64_t row : rows) {
      x.push_back(static_cast<float>(row) / static_cast<float>(size(split)));
      y.push_back(std::erf(1.5F * x.back()));
    }
    return {ta::Tensor({std::ssize(rows)}, x), ta::Tensor({std::ssize(rows)}, y)};
  }
};

/// Saves after steps 1, 2, 4, 8 and so on, and keeps them all.
class PowersOfTwo : public ta::CheckpointPolicy {
 public:
  bool is_due(std::int64_t step, double /*seconds_since_last*/) const override {
    return std::has_single_bit(static_cast<std::uint64_t>(step));
  }
  bool keeps(std::span<const ta::SavedCheckpoint> /*all*/, std::size_t /*index*/) const override { return true; }
};

int run_job(int argc, char** argv) {
  const ta::Job job("curve", {.batch_size = 16, .checkpoints = std::make_shared<PowersOfTwo>()});
  return job.main(argc, argv, [](ta::Trainer& t) {
    auto [x, y] = t.input(std::make_shared<Curve>());
    auto error = example::erf(x * t.graph().variable("slope", ta::Tensor::scalar(0.0F))) - y;
    t.metric("error", ta::mean(ta::abs(error)));
    t.minimize(ta::mean(ta::square(error)), example::sign_sgd(0.1));
  });
}

}  // namespace

int main(int argc, char** argv) {
  ta::serve_if_task();
  if (argc > 1) return run_job(argc, argv);
  const ta::LocalCluster cluster({.ps = 1, .workers = 2});
  try_op_and_optimizer(cluster);
  try_exception(cluster);
  try_stage(cluster);
}

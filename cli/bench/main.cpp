// The program behind `tensact bench`: its flags, and the JSON line of a workload.
#include <fmt/core.h>

#include <list>
#include <nlohmann/json.hpp>
#include <tensact/coordinator/local_cluster.hpp>

#include "cli/console/program.hpp"
#include "cli/console/subcommands.hpp"
#include "modes.hpp"
#include "replication/command.hpp"
#include "workloads/workloads.hpp"

namespace tensact::bench {
namespace {

using console::Json;

constexpr int most_tasks = 1000;
constexpr int most_threads = 1024;

/// Unlike CLI11's own range, it refuses NaN, and keeps the help short.
CLI::Validator between(double low, double high) {
  const auto problem = [=](const std::string& text) {
    double value = 0;
    const bool fits = CLI::detail::lexical_cast(text, value) && value >= low && value <= high;
    return fits ? "" : fmt::format("expected a number from {} to {}, not \"{}\"", low, high, text);
  };
  return {problem, ""};
}

/// A count stays whole, and anything else keeps five digits.
Json rounded(double value) {
  if (value == std::floor(value) && std::abs(value) < 1e15) return static_cast<std::int64_t>(value);
  return std::stod(fmt::format("{:.5g}", value));
}

/// The subcommand of one workload. Its flags are also the "params" of its result.
class Workload {
 public:
  Workload(CLI::App& app, const std::string& name, const std::string& purpose, Result (*measure)(const Flags&),
           Flags defaults = {})
      : flags(std::move(defaults)), command_(app.add_subcommand(name, purpose)) {
    command_->callback([this, measure] { std::cout << console::to_line(json_of(measure(flags))); });
    number("threads", flags.threads, 1, most_threads, "For each process");
    number("seconds", flags.seconds, 0, 3600, "How long to measure, after the warm-up");
  }
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  template <class T>
  CLI::Option* option(const std::string& name, T& value, const std::string& help) {
    params_.emplace_back(
        [name, &value](Json& params) { params[CLI::detail::find_and_replace(name, "-", "_")] = value; });
    if constexpr (std::is_same_v<T, bool>) return command_->add_flag("--" + name, value, help);
    return command_->add_option("--" + name, value, help)->capture_default_str();
  }

  template <class T>
  void number(const std::string& name, T& value, double low, double high, const std::string& help) {
    option(name, value, help)->check(between(low, high));
  }

  void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& help) {
    option(name, value, help)->check(console::one_of(choices));
  }

  void add_device_flag() { option("device", flags.device, "cpu, gpu, gpu:N or emulator"); }

  void add_cluster_flags() {
    ClusterFlags& cluster = flags.cluster;
    number("workers", cluster.workers, 1, most_tasks, "Worker processes, without the backups");
    number("ps", cluster.ps, 0, most_tasks, "Tasks that hold shards; 0 puts them on the workers");
    choice("mode", cluster.mode, mode_names(), "Replication");
    number("staleness", cluster.staleness, 0, 1e6, "For --mode bounded");
    number("backup-workers", cluster.backup_workers, 0, most_tasks, "Further workers, for --mode sync");
    option("straggle", cluster.straggle, "Delays, such as worker:1=50ms or random:0.1=50ms");
    number("straggler-ms", cluster.straggler_ms, 0, 1e6, "A delay for each batch of the last worker");
    choice("transport", cluster.transport, {"ipc", "tcp"}, "The wire");
    option("key", cluster.key, "A file from `tensact keygen`, for TCP");
    option("insecure", cluster.insecure, "TCP without authentication or encryption");
  }

  Flags flags;

 private:
  Json json_of(const Result& result) const {
    Json params;
    for (const auto& add_to : params_) {
      add_to(params);
    }
    Json line{{"peer", "tensact"},  {"version", TENSACT_VERSION}, {"workload", command_->get_name()},
              {"params", params},   {"metric", result.metric},    {"value", rounded(result.value)},
              {"unit", result.unit}};
    if (!result.extra.contains("largest_task_rss_mb")) line["peak_rss_mb"] = rounded(peak_rss_mb());
    for (const auto& [name, value] : result.extra) {
      line[name] = rounded(value);
    }
    return line;
  }

  CLI::App* command_;
  std::vector<std::function<void(Json&)>> params_;
};

void add_local_workloads(CLI::App& app, std::list<Workload>& all) {
  Workload& adds = all.emplace_back(app, "dispatch", "The cost of an op, from scalar additions", dispatch);
  adds.choice("graph", adds.flags.graph, {"chain", "independent", "single"}, "Ops in a row, side by side, or just one");
  adds.number("ops", adds.flags.ops, 2, 1e6, "How many, unless the graph is single");
  adds.choice("passes", adds.flags.passes, {"off", "on"}, "Off, each op is an actor; on, they are merged and fused");

  for (Workload* steps : {&all.emplace_back(app, "mlp", "A training step of a small classifier", mlp),
                          &all.emplace_back(app, "cnn", "A training step of a convolutional classifier", cnn)}) {
    steps->number("epochs", steps->flags.epochs, 0, 1000, "Train this long instead, and report the test accuracy");
    steps->add_device_flag();
  }

  all.emplace_back(app, "startup", "From the start of the process to the classifier's first step", startup);

  Workload& product = all.emplace_back(app, "matmul", "The product of two square matrices", square_matmul,
                                       Flags{.cluster = {.workers = 0}});
  product.number("size", product.flags.size, 1, 65536, "Rows and columns");
  product.number("workers", product.flags.cluster.workers, 0, 256,
                 "Multiply blocks on this many, in turns with one process that has all their threads");
  product.number("block", product.flags.block, 1, 65536, "The rows and columns of a block, with --workers");

  Workload& saves = all.emplace_back(app, "checkpoint", "A durable save under $TMPDIR, and its restore", checkpoint);
  saves.number("mebibytes", saves.flags.mebibytes, 1, 1e6, "The size of the variables");
  saves.choice("pause", saves.flags.pause, {"dense", "sparse", "off"},
               "Also measure how long replicated training with such updates pauses for one");

  Workload& loads = all.emplace_back(app, "vectors", "Loading a text file of word vectors from $TMPDIR", vectors);
  loads.number("vectors", loads.flags.vectors, 1, 1e9, "Words in the file");
  loads.number("width", loads.flags.width, 1, 65536, "Numbers for each");
}

void add_word_workloads(CLI::App& app, std::list<Workload>& all) {
  for (Workload* steps : {&all.emplace_back(app, "lstm", "A training step of a language model", lstm),
                          &all.emplace_back(app, "cbow", "A training step of word vectors, by a softmax", cbow)}) {
    steps->choice("softmax", steps->flags.softmax, {"full", "sampled"}, "The output layer");
    steps->add_device_flag();
  }

  Workload& bags = all.emplace_back(app, "embedding", "A training step on 6,400 ids from a whole table", embedding);
  bags.number("rows", bags.flags.rows, 1, 1e10, "Of the table, with 300 numbers each");
  bags.choice("optimizer", bags.flags.optimizer, {"adam", "adagrad", "sparse_adam"}, "Both Adams are the same, lazy");
  bags.add_device_flag();

  Workload& text = all.emplace_back(app, "word2vec", "Epochs of CBOW with negative sampling on a text", word2vec,
                                    Flags{.epochs = 3});
  text.option("text", text.flags.text, "UTF-8, plain or gzipped");
  text.number("epochs", text.flags.epochs, 1, 1000, "How many to measure, whatever --seconds is");
  text.add_device_flag();
}

void add_cluster_workloads(CLI::App& app, std::list<Workload>& all) {
  Workload& null = all.emplace_back(app, "null_step", "A replicated step that computes next to nothing", null_step,
                                    Flags{.threads = 1});
  null.choice("model", null.flags.model, {"scalar", "sparse", "dense"},
              "The variable that each worker reads and updates");
  null.number("floats", null.flags.floats, 1, 1e10, "The size of the dense one");
  null.add_cluster_flags();

  all.emplace_back(app, "replicated_mlp", "The throughput of the classifier on a cluster", replicated_mlp,
                   Flags{.threads = 1, .cluster = {.workers = 2}})
      .add_cluster_flags();

  Workload& items = all.emplace_back(app, "pipeline", "Items through three stages that only pass them on", pipeline,
                                     Flags{.cluster = {.workers = 0}});
  items.number("workers", items.flags.cluster.workers, 0, 3, "Processes for the stages; 0 keeps them in this one");
  items.number("capacity", items.flags.capacity, 1, 1e6, "Of each stage, in items");
  items.number("item-bytes", items.flags.item_bytes, 1, 1e9, "The size of each item's tensor");
}

void add_replication(CLI::App& app, StudyFlags& flags) {
  CLI::App* command = app.add_subcommand("replication", "Compare async, bounded, sync and backup workers on a job");
  const auto option = [&](const std::string& name, auto& value, const std::string& help) {
    return command->add_option(name, value, help)->capture_default_str()->allow_extra_args(false);
  };
  option("--job", flags.job, "An example job, or the path of your own, such as ./my_job")->type_name("JOB");
  option("--workers", flags.workers, "Worker counts, with commas")->delimiter(',')->check(between(1, most_tasks));
  option("--straggle", flags.patterns, "A straggler pattern, or none; repeat the flag for several")->type_name("SPEC");
  option("--modes", flags.modes, "With commas")->delimiter(',')->check(console::one_of(mode_names()));
  option("--backups", flags.backups, "Run sync with 0 up to this many backup workers")->check(between(0, 100));
  option("--staleness", flags.staleness, "The bound of bounded")->check(between(0, 1e6));
  option("--ps", flags.ps, "Tasks that hold shards")->check(between(0, most_tasks));
  option("--threads", flags.threads, "For each task")->check(between(1, most_threads));
  CLI::Option* batches = option("--batches", flags.batches, "The length of each run")->check(between(1, 1e12));
  command->add_option("--epochs", flags.epochs, "The same in epochs")->check(between(1, 1e6))->excludes(batches);
  command->add_option("--target-loss", flags.target_loss, "By default, what every run of sync has reached halfway");

  CLI::Option* simulate =
      command->add_flag("--simulate", flags.simulate, "Also predict clusters too large to run here");
  option("--simulate-workers", flags.simulated_workers, "Their worker counts; 50 is always one")
      ->delimiter(',')
      ->check(between(1, most_tasks))
      ->needs(simulate);
  command->add_option("--simulate-ps", flags.simulated_ps, "Their ps tasks; by default, one for every three workers")
      ->check(between(1, most_tasks))
      ->needs(simulate);

  option("-o,--output", flags.output, "The directory for report.html and report.json")->type_name("DIR");
  command->add_flag("--json", flags.json, "Print one JSON object instead of tables");
  command->add_option("JOB_FLAGS", flags.job_arguments, "After --, further flags for the job, such as --data PATH");
  command->callback([&flags] { compare_replication(flags); });
}

void run(int argc, char** argv) {
  CLI::App app("Measures Tensact. Each workload but `replication` prints one line of JSON.", "tensact bench");
  StudyFlags study;
  add_replication(app, study);
  std::list<Workload> workloads;
  add_local_workloads(app, workloads);
  add_word_workloads(app, workloads);
  add_cluster_workloads(app, workloads);
  console::run_subcommand(app, "workload", argc, argv);
}

}  // namespace
}  // namespace tensact::bench

int main(int argc, char** argv) {
  tensact::serve_if_task();
  return tensact::console::exit_status_of([&] { tensact::bench::run(argc, argv); });
}

// The `tensact` program.
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <span>
#include <system_error>
#include <tensact/transport/keygen.hpp>

#include "console/program.hpp"
#include "console/siblings.hpp"
#include "console/subcommands.hpp"
#include "console/text.hpp"
#include "matmul.hpp"
#include "models.hpp"
#include "reports.hpp"

namespace tensact::cli {
namespace {

using console::printable;

/// Replaces this process, so that signals and the exit status need no forwarding.
[[noreturn]] void become(const std::filesystem::path& program, std::span<char*> arguments) {
  std::string name = program;
  std::vector<char*> argv{name.data()};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  argv.push_back(nullptr);
  ::execv(name.c_str(), argv.data());
  const int cause = errno;
  throw Error("can't run " + name + ": " + std::generic_category().message(cause));
}

/// `train` and `bench` are other programs, which read their own flags.
void hand_over(std::span<char*> arguments) {
  const std::string command = arguments.empty() ? "" : arguments[0];
  if (command == "bench") become(console::bench_program(), arguments.subspan(1));
  if (command != "train") return;
  const std::string job = arguments.size() < 2 ? "" : arguments[1];
  if (job == "--help" || job == "-h") return;
  const std::filesystem::path program = console::job_program(job.starts_with('-') ? "" : job);
  become(program, arguments.subspan(2));
}

void add_predict(CLI::App& app, PredictFlags& flags) {
  CLI::App* command = app.add_subcommand("predict", "Run an exported model on a file: one prediction a row");
  PredictOptions& options = flags.options;
  command->add_option("MODEL_DIR", flags.model_dir, "What `tensact export` wrote")->required();
  command->add_option("--data", flags.data, "CSV, TSV, .npy, .npz or IDX, plain or gzipped; for a text model, lines")
      ->type_name("FILE")
      ->required();
  command->add_option("-o,--output", options.output, "Gets the predictions, instead of stdout")->type_name("FILE");
  command->add_flag("--json", options.json, "Write one JSON object instead of CSV");
  command->add_flag("--probabilities", options.probabilities, "Add the probability of every class");
  command->add_flag_callback(
      "--header", [&options] { options.header = true; }, "The table's first row has the names of its columns");
  command->add_flag_callback(
             "--no-header", [&options] { options.header = false; }, "The table's first row is data")
      ->excludes("--header");
  const auto set_decimal = [&options](const std::string& mark) {
    options.decimal = mark == "point" ? DecimalMark::point : DecimalMark::comma;
  };
  command->add_option_function<std::string>("--decimal", set_decimal, "The decimal mark (as in training)")
      ->check(CLI::IsMember({"point", "comma"}).description(""))
      ->type_name("point|comma");
  command->add_option("--encoding", options.encoding, "Of a text file (UTF-8, or what a byte order mark says)")
      ->type_name("NAME");
  command->add_option("--batch-size", options.batch_size, "Rows at a time (256)")->check(CLI::Range(1, 1 << 24));
  command->add_option("--threads", flags.executor.threads, "By default the usable cores")->check(CLI::Range(1, 1024));
  command->add_option("--device", flags.executor.device, "What to compute on (cpu)")
      ->type_name("cpu|gpu|gpu:N|emulator");
  command->callback([&flags] { predict(flags); });
}

void add_matmul(CLI::App& app, MatmulFlags& flags) {
  CLI::App* command = app.add_subcommand("matmul", "Multiply the matrices of two .npy files, of any size");
  FileProductOptions& options = flags.options;
  command->add_option("A", flags.a, "The left matrix")->required();
  command->add_option("B", flags.b, "The right matrix")->required();
  command->add_option("-o,--output", flags.output, "Gets the product")->type_name("C.npy")->required();
  command->add_flag("--transpose-a", options.transpose_a, "Use the transpose of A");
  command->add_flag("--transpose-b", options.transpose_b, "Use the transpose of B");
  command->add_option("--workers", options.workers, "Worker processes; by default this one does the work")
      ->check(CLI::Range(0, 256));
  command->add_option("--threads", options.threads, "For each task; by default the cores, divided among the workers")
      ->check(CLI::Range(1, 1024));
  command->add_option("--memory", options.memory_bytes, "What each task stays under, such as 200M or 2G (512M)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->type_name("SIZE");
  command->add_option("--block", options.block, "The side of a block; by default it suits the memory and the matrices")
      ->check(CLI::Range(1, 1 << 20));
  command->add_flag("--json", flags.json, "Print one JSON object");
  command->callback([&flags] { std::cout << multiply_files(flags); });
}

void run(int argc, char** argv) {
  if (argc > 1) hand_over(std::span(argv, argc).subspan(1));

  CLI::App app("Trains dataflow graphs on actors, in one process or on a cluster.", "tensact");
  std::string path;
  std::string output;
  bool as_json = false;

  CLI::App* train = app.add_subcommand("train", "Run an example job");
  train->add_option("JOB", path, "One of: " + printable(console::joined(console::job_names())))->required();

  CLI::App* status = app.add_subcommand("status", "Show a job's step, and what each of its tasks is doing");
  status->add_option("RUN_DIR", path, "The job's --run-dir")->required();
  status->callback([&] { std::cout << status_report(path, as_json); });

  CLI::App* inspect = app.add_subcommand("inspect", "Describe and verify a checkpoint, a model or a data file");
  inspect
      ->add_option("PATH", path,
                   "A checkpoint, a run directory (for its newest one), a model directory, word vectors, .npy, "
                   "safetensors or IDX")
      ->required();
  std::string encoding;
  inspect->add_option("--encoding", encoding, "Of word vectors in text (UTF-8, or what a byte order mark says)")
      ->type_name("NAME");
  inspect->callback([&] { std::cout << inspection_report(path, as_json, encoding); });

  for (CLI::App* command : {status, inspect}) {
    command->add_flag("--json", as_json, "Print one JSON object");
  }

  CLI::App* exporter = app.add_subcommand("export", "Write a job's model: its inference graph and its weights");
  exporter
      ->add_option("RUN_DIR", path, "A run directory (for its best checkpoint, or else its newest), or a checkpoint")
      ->required();
  exporter->add_option("-o,--output", output, "Gets model.json and model.safetensors")
      ->type_name("MODEL_DIR")
      ->required();
  ExportOptions choice;
  exporter->add_flag("--last", choice.last, "Take the newest checkpoint, although the run keeps a best one");
  exporter->callback([&] { export_from(path, output, choice); });

  PredictFlags prediction;
  add_predict(app, prediction);

  MatmulFlags matmul;
  add_matmul(app, matmul);

  CLI::App* keygen = app.add_subcommand("keygen", "Make a key for a job over TCP");
  keygen->add_option("FILE", path, "The new key file")->required();
  keygen->callback([&] {
    write_new_key(path);
    std::cout << "wrote " << printable(path) << "; keep it secret, and give it to every task with --key\n";
  });

  app.add_subcommand("bench", "Measure a workload, or compare ways to replicate a job");
  console::run_subcommand(app, "command", argc, argv);
}

}  // namespace
}  // namespace tensact::cli

int main(int argc, char** argv) {
  return tensact::console::exit_status_of([&] { tensact::cli::run(argc, argv); });
}

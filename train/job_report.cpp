#include "train/job_report.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>

#include "train/refuse.hpp"

namespace tensact::detail {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* erase_line = "\r\033[K";

bool stderr_is_terminal() { return ::isatty(STDERR_FILENO) != 0; }

std::string bar(double share) {
  constexpr std::size_t width = 14;
  const auto filled = static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * width);
  return "[" + std::string(filled, '#') + std::string(width - filled, '.') + "] ";
}

std::int64_t variable_bytes(const Graph& graph) {
  std::int64_t bytes = 0;
  for (const Variable& variable : graph.variables()) {
    if (!variable.shape().is_known()) continue;  // A growing table has no size of its own.
    bytes += variable.shape().elements() * static_cast<std::int64_t>(size_of(variable.dtype()));
  }
  return bytes;
}

}  // namespace

Progress::Progress(const Model& model, const TrainingOptions& options)
    : examples_per_epoch_(model.examples_per_epoch),
      epochs_(options.epochs),
      steps_(options.steps),
      on_terminal_(stderr_is_terminal()) {}

double Progress::share_done(const Step& step) const {
  const auto share = [](double done, std::optional<std::int64_t> limit) {
    return limit ? done / static_cast<double>(*limit) : 0;
  };
  return std::max(share(static_cast<double>(step.number), steps_),
                  share(static_cast<double>(step.total_examples) / static_cast<double>(examples_per_epoch_), epochs_));
}

void Progress::show(const Step& step) {
  if (!shown_at_) shown_at_ = step.number == 1 ? 0 : step.seconds;
  examples_ += step.examples;
  loss_sum_ += step.loss * static_cast<double>(step.examples);
  const double elapsed = step.seconds - *shown_at_;
  const double share = share_done(step);
  if (elapsed < (on_terminal_ ? 0.1 : 2.0) && share < 1) return;

  const auto examples = static_cast<double>(examples_);
  const std::string line = fmt::format("{:3.0f}%  epoch {}  step {}  loss {:.4f}  {:.0f} examples/s", 100 * share,
                                       (step.total_examples - 1) / examples_per_epoch_ + 1, step.number,
                                       loss_sum_ / examples, elapsed > 0 ? examples / elapsed : 0);
  // Line wrap is off while the bar is drawn, or a narrow terminal would scroll.
  std::cerr << (on_terminal_ ? fmt::format("{}\033[?7l{}{}\033[?7h", erase_line, bar(share), line) : line + '\n');
  shown_at_ = step.seconds;
  examples_ = 0;
  loss_sum_ = 0;
}

void Progress::clear() {
  if (stderr_is_terminal()) std::cerr << erase_line;
}

History::History(std::filesystem::path path) : path_(std::move(path)) {
  if (path_.empty()) return;
  file_.open(path_, std::ios::app);
  if (!file_) refuse("{}: can't write the history: {}", path_.string(), std::strerror(errno));
}

void History::add(const Step& step) {
  if (!file_.is_open()) return;
  if (step.generation == 1 && step.number == 1 && std::filesystem::is_regular_file(path_)) {
    std::filesystem::resize_file(path_, 0);
  }
  const Json line{{"step", step.number},
                  {"generation", step.generation},
                  {"seconds", step.seconds},
                  {"loss", step.loss},
                  {"examples", step.examples},
                  {"batches", step.batches},
                  {"staleness", step.staleness},
                  {"total_examples", step.total_examples},
                  {"total_dropped", step.total_dropped}};
  // One write for each line, so that a killed chief leaves whole lines.
  if (file_ << line.dump() + '\n' << std::flush) return;
  std::cerr << fmt::format("{}: the history ends here: {}\n", path_.string(), std::strerror(errno));
  file_.close();
}

void print_result(const TrainingResult& result, const Graph& graph, bool as_json) {
  if (as_json) {
    Json object{{"steps", result.steps},
                {"examples", result.examples},
                {"seconds", result.seconds},
                {"examples_per_second", result.examples_per_second},
                {"step_ms_median", result.step_ms_median},
                {"loss", result.loss},
                {"contributions_applied", result.contributions_applied},
                {"contributions_dropped", result.contributions_dropped},
                {"restarts", result.restarts},
                {"interrupted", result.interrupted},
                {"variable_bytes", variable_bytes(graph)}};
    for (const auto& [name, value] : result.metrics) object[name] = value;
    std::cout << object.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    return;
  }
  if (result.interrupted) return;
  std::cout << fmt::format("{} steps, {} examples, loss {:.4f}", result.steps, result.examples, result.loss);
  if (result.seconds > 0) {
    std::cout << fmt::format(", in {:.1f} s at {:.0f} examples/s", result.seconds, result.examples_per_second);
  }
  if (result.restarts > 0) {
    std::cout << fmt::format(", with {} restart{}", result.restarts, result.restarts == 1 ? "" : "s");
  }
  std::cout << '\n';
  for (const auto& [name, value] : result.metrics) {
    std::cout << fmt::format("test {}: {:.4f}\n", name.substr(name.find('_') + 1), value);
  }
}

}  // namespace tensact::detail

// What a job tells its user: progress on stderr, the history in a file, and the result on stdout.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <tensact/coordinator/training.hpp>

namespace tensact::detail {

/// A bar on a terminal, and a plain line now and then elsewhere.
class Progress {
 public:
  Progress(const Model& model, const TrainingOptions& options);

  void show(const Step& step);
  /// Clears the bar, whichever task drew it.
  static void clear();

 private:
  double share_done(const Step& step) const;

  std::int64_t examples_per_epoch_;
  std::optional<std::int64_t> epochs_;
  std::optional<std::int64_t> steps_;
  bool on_terminal_;
  /// Since the last time that it was shown.
  std::optional<double> shown_at_;
  std::int64_t examples_ = 0;
  double loss_sum_ = 0;
};

/// A line of JSON for each step. The first generation starts the file, and each later one, of this run or of a resumed
/// one, adds to it. A line replaces those before it that have the same or a later step.
class History {
 public:
  /// Throws if the file can't be written. An empty path makes it do nothing.
  explicit History(std::filesystem::path path);

  void add(const Step& step);

 private:
  std::filesystem::path path_;
  std::ofstream file_;
};

void print_result(const TrainingResult& result, const Graph& graph, bool as_json);

}  // namespace tensact::detail

// The figures of one run, from the file that a job's --history writes.
#pragma once

#include <cstdint>
#include <istream>
#include <span>
#include <tensact/coordinator/training.hpp>
#include <vector>

#include "cli/bench/statistics.hpp"

namespace tensact::bench {

struct Point {
  double x = 0;
  double y = 0;
};

/// What both a real and a simulated run tell. The times leave out the first step, which builds the plans.
struct Speed {
  double examples_per_second = missing;
  /// See `commits_per_step`.
  std::vector<double> step_seconds;
  double mean_staleness = 0;
  /// Of all contributions that were begun.
  double dropped_share = 0;
};

struct Summary {
  Speed speed;
  std::int64_t examples = 0;
  double seconds = 0;
  std::int64_t max_staleness = 0;
  std::int64_t applied = 0;
  std::int64_t dropped = 0;
  /// Against seconds: the mean loss of the latest twentieth of the run's examples, where that is finite.
  std::vector<Point> loss;
};

/// The commits that survived: those that a recovery undid are left out. Throws an `Error` that names a bad line.
std::vector<Step> read_history(std::istream& lines);

/// The durations of steps of `commits_per_step` commits, from the times at which each commit ended.
std::vector<double> step_durations(std::span<const double> commit_times, int commits_per_step);

/// Throws if there is no commit.
Summary summarize(std::span<const Step> commits, int commits_per_step);

/// The lowest smoothed loss of the first half of the run. `missing` if there is none.
double halfway_loss(const Summary& run);
/// When the smoothed loss first was at most `target`. `missing` if never.
double seconds_to_reach(const Summary& run, double target);

/// At most `most` points, evenly picked, with the first and the last.
std::vector<Point> thinned(const std::vector<Point>& points, std::size_t most = 200);

}  // namespace tensact::bench

// What `tensact bench replication` is asked, and what it finds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tensact/coordinator/prediction.hpp>
#include <vector>

#include "history.hpp"

namespace tensact::bench {

/// The pattern without stragglers.
inline constexpr const char* undisturbed = "none";

struct StudyFlags {
  /// The name of an example, or a path.
  std::string job = "mlp";
  std::vector<std::string> job_arguments;
  std::vector<int> workers{2, 4};
  std::vector<std::string> patterns{undisturbed, "worker:0=20ms", "random:0.1=50ms"};
  std::vector<std::string> modes{"async", "bounded", "sync"};
  /// `sync` runs with every number of backups up to this.
  int backups = 2;
  int staleness = 2;
  int ps = 1;
  int threads = 1;
  /// The length of every run: `batches`, unless `epochs` is set.
  std::int64_t batches = 320;
  std::optional<std::int64_t> epochs;
  std::optional<double> target_loss;
  bool simulate = false;
  std::vector<int> simulated_workers{10, 50, 100};
  /// Without it, there is one for every three workers.
  std::optional<int> simulated_ps;
  std::string output = "replication-report";
  bool json = false;
};

/// One way to replicate the job. A simulated one has only the `speed` of its summary.
struct Trial {
  Replication replication;
  Summary summary;
  /// What the simulator says of a real trial.
  std::optional<Speed> predicted;
};

/// The trials of one number of workers under one straggler pattern.
struct Scenario {
  int workers = 0;
  std::string pattern;
  std::vector<Trial> trials;

  /// The trial of `sync` without backups, if there is one.
  const Trial* baseline() const;
  /// Throughput as a multiple of the baseline's.
  double speedup(const Trial& trial) const;
};

/// What each number of backups does to the median step of a scenario. The lists start at no backups.
struct BackupCurve {
  std::vector<double> step_seconds;
  /// The speed-up for each machine used: t(0) / t(b) x workers / (workers + b).
  std::vector<double> normalized_speedup;
  int shortest_step = 0;
  int best_use = 0;
};

/// Requires the trials of `sync`, in the order of their backups.
BackupCurve backup_curve(const Scenario& scenario);

/// Abadi et al., "TensorFlow: A System for Large-Scale Machine Learning" (OSDI 2016), trained Inception-v3 so.
namespace paper {
inline constexpr int workers = 50;
inline constexpr int most_backups = 5;
inline constexpr int shortest_step = 4;
inline constexpr int best_use = 3;
inline constexpr double normalized_speedup = 1.095;
}  // namespace paper

struct Simulation {
  Costs costs;
  std::vector<Scenario> scenarios;
};

struct Study {
  StudyFlags flags;
  int cores = 0;
  std::vector<Scenario> scenarios;
  double target_loss = missing;
  std::optional<Simulation> simulation;
};

/// How far predictions are from the real trials, as shares of the real figures, regardless of sign.
struct SimulatorError {
  double throughput_median = missing;
  double throughput_worst = missing;
  double step_median = missing;
  double step_worst = missing;
};

SimulatorError simulator_error(const std::vector<Scenario>& real);

/// "async", "sync + 2 backups"
std::string label_of(const Replication& replication);
/// "4 workers, no stragglers"
std::string label_of(const Scenario& scenario);
/// The second half of that.
std::string stragglers_label(const Scenario& scenario);

/// Every scenario that the flags ask for, with trials that are yet to be run.
std::vector<Scenario> plan_scenarios(const StudyFlags& flags);

/// The loss that every trial of `sync` (or every trial, without those) has reached halfway, rounded up to two digits.
/// That leaves the other modes time to get there, and one of them that diverges can't make the target trivial.
double automatic_target(const std::vector<Scenario>& scenarios);

}  // namespace tensact::bench

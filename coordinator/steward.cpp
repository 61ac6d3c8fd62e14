#include "coordinator/steward.hpp"

#include <algorithm>
#include <ranges>
#include <tensact/formats/checkpoint.hpp>

#include "actors/checkpoint_ops.hpp"
#include "actors/state_kernels.hpp"
#include "coordinator/run_files.hpp"
#include "formats/files.hpp"
#include "formats/run_directory.hpp"

namespace tensact::detail {
namespace {

namespace fs = std::filesystem;

TrainingState stored_form(const Steward::Position& position, std::int64_t per_epoch) {
  const protocol::Progress& progress = position.progress;
  TrainingState state{progress.step,
                      progress.examples,
                      progress.contributions_applied,
                      progress.contributions_dropped,
                      progress.next_batch / per_epoch,
                      progress.next_batch % per_epoch};
  for (const protocol::Batch batch : progress.open_batches) {
    state.open_batches.emplace_back(batch / per_epoch, batch % per_epoch);
  }
  state.metrics["loss"] = position.loss;
  return state;
}

Steward::Position position_in(const fs::path& checkpoint, std::int64_t per_epoch) {
  const CheckpointReader reader(checkpoint);
  const std::optional<TrainingState>& state = reader.training();
  if (!state) fail("{}: no training job wrote this checkpoint, so it has no data position", checkpoint.string());
  const auto global = [&](std::int64_t epoch, std::int64_t batch) {
    if (batch >= per_epoch || epoch >= std::numeric_limits<std::int64_t>::max() / 2 / per_epoch) {
      fail("{}: this job's data has no batch {} in epoch {}", checkpoint.string(), batch, epoch);
    }
    return epoch * per_epoch + batch;
  };
  Steward::Position position{{state->step, state->examples, state->contributions_applied, state->contributions_dropped,
                              global(state->epoch, state->next_batch)}};
  for (const auto& [epoch, batch] : state->open_batches) position.progress.open_batches.push_back(global(epoch, batch));
  if (const auto loss = state->metrics.find("loss"); loss != state->metrics.end()) position.loss = loss->second;
  return position;
}

/// A checkpoint's path for changing it, which no chief can do once it has been replaced.
fs::path fenced(const JobContext& job, const fs::path& checkpoint) {
  return checkpoint_directory(job.fenced_run_dir(), 0).replace_filename(checkpoint.filename());
}

/// Renames a damaged checkpoint so that it no longer counts, but can still be examined.
void set_aside(const fs::path& checkpoint) {
  fs::path target = fs::path(checkpoint) += ".damaged";
  if (fs::exists(target)) target = fs::path(checkpoint) += "." + unique_token() + ".damaged";
  fs::rename(checkpoint, target);
}

/// Lets a user's `Executor` see the job's variables.
class JobCluster final : public Cluster {
 public:
  JobCluster(std::shared_ptr<Runtime> runtime, Topology topology)
      : runtime_(std::move(runtime)), topology_(std::move(topology)) {
    topology_.declares_shards = false;
  }

 private:
  std::shared_ptr<Runtime> runtime() const override { return runtime_; }
  Topology topology() const override { return topology_; }

  std::shared_ptr<Runtime> runtime_;
  Topology topology_;
};

}  // namespace

Steward::Steward(const JobContext& job, TaskShell& shell)
    : job_(job),
      shell_(shell),
      run_dir_(job.options.run_dir),
      workload_{job.model.examples_per_epoch, job.model.batch_size},
      graph_(job.model.loss.graph()),
      directory_(directory_placeholder(graph_, {})),
      write_files_(add_write_files(directory_, {})),
      restore_(add_restore(directory_, std::nullopt, {})) {}

std::vector<Tensor> Steward::run(const Value& fetch, const fs::path& directory, const RunSettings& settings,
                                 const std::stop_token& stop) {
  const Feed feed{directory_, directory_tensor(directory)};
  Session& session = session_.value();
  // With a timeout, this thread only waits: were it to run actors, it might be caught in another task's kernel.
  return session.run(session.prepare({&fetch, 1}, {&feed, 1}, {}, true), settings,
                     {.timeout = std::chrono::duration<double>::max(), .stop = stop});
}

Steward::Position Steward::restore(protocol::Generation generation, const std::vector<std::string>& holders,
                                   const std::stop_token& stop) {
  runtime_ = shell_.network.open(generation, Network::Losses::final);
  topology_ = job_topology(runtime_->self(), job_, holders);
  session_.emplace(graph_, runtime_, topology_);
  if (!run_dir_.empty()) {
    remove_unfinished();
    if (std::optional<Position> position = restore_newest(stop)) return std::move(*position);
  }
  run(directory_, ".", {}, stop);  // It computes nothing, but once it is over, each holder knows its shards.
  return {};
}

std::optional<Steward::Position> Steward::restore_newest(const std::stop_token& stop) {
  const std::vector<fs::path> checkpoints = list_checkpoints(run_dir_);
  std::vector<fs::path> damaged;
  for (const fs::path& checkpoint : checkpoints | std::views::reverse) {
    try {
      Position position = position_in(checkpoint, workload_.batches_per_epoch());
      run(restore_, checkpoint, {}, stop);
      for (const fs::path& path : damaged) set_aside(fenced(job_, path));
      shell_.log.say(fmt::format("restored step {} from {}", position.progress.step, checkpoint.string()));
      return position;
    } catch (const DataLoss& error) {
      shell_.log.say(fmt::format("skipping a damaged checkpoint: {}", error.what()));
      damaged.push_back(checkpoint);
    }
  }
  if (damaged.empty()) return std::nullopt;
  fail<DataLoss>("{}: every checkpoint is damaged; repair one, or move them away to start again",
                 damaged[0].parent_path().string());
}

Metrics Steward::save(protocol::SnapshotId snapshot, const Position& position, const std::stop_token& stop) {
  const fs::path checkpoint = checkpoint_directory(run_dir_, position.progress.step);
  TrainingState state = stored_form(position, workload_.batches_per_epoch());
  std::vector<std::string> receipts;
  remove_unfinished();
  try {
    receipts = receipts_in(run(write_files_, checkpoint, {.snapshot = static_cast<std::int64_t>(snapshot)}, stop)[0]);
    commit_checkpoint(fenced(job_, checkpoint), receipts, state);
  } catch (const Error&) {
    attempt([this] { remove_unfinished(); });  // On a full disk, the next save needs the room.
    throw;
  }
  shell_.log.note("saved " + checkpoint.string());

  Metrics scores;
  const Outcome<Nothing> tidied = attempt([&] {
    if (!job_.options.checkpoints) return;
    if (job_.options.checkpoints->scores() && job_.model.evaluate) {
      scores = score(checkpoint);
      state.metrics.insert(scores.begin(), scores.end());
      commit_checkpoint(fenced(job_, checkpoint), receipts, state);
    }
    apply_policy();
  });
  if (const Failure* failure = tidied.failure()) shell_.log.say("the checkpoint policy failed: " + failure->message);
  return scores;
}

Metrics Steward::score(const fs::path& checkpoint) const {
  Executor executor(graph_, {.threads = shell_.network.scheduler().threads(), .training = false});
  std::vector<std::string> names;
  for (const Variable& variable : graph_.variables()) names.push_back(variable.name());
  executor.restore(checkpoint, names);
  return job_.model.evaluate(executor);
}

void Steward::apply_policy() const {
  std::vector<SavedCheckpoint> all;
  for (const fs::path& path : list_checkpoints(run_dir_)) {
    // One that can't be read is not the policy's to judge.
    attempt([&] {
      const TrainingState state = CheckpointReader(path).training().value();
      all.push_back({path, state.step, state.metrics});
    });
  }
  for (std::size_t i = 0; i + 1 < all.size(); ++i) {
    if (!job_.options.checkpoints->keeps(all, i)) discard_checkpoint(fenced(job_, all[i].path));
  }
}

void Steward::remove_unfinished() const {
  const std::vector<fs::path> finished = list_checkpoints(run_dir_);
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(checkpoint_directory(run_dir_, 0).parent_path(), none_yet)) {
    const fs::path& path = entry.path();
    const bool unfinished = path.filename().native().starts_with("step-") && !path.has_extension() &&
                            !entry.is_symlink() && entry.is_directory() && std::ranges::count(finished, path) == 0;
    if (unfinished) discard_checkpoint(fenced(job_, path));
  }
}

Metrics Steward::evaluate(const std::stop_token& stop) {
  if (!job_.model.evaluate && !job_.model.finish) return {};
  // The user's runs know nothing of `stop`, so they are ended by cutting them off from the holders.
  const std::stop_callback cut_off(stop, [runtime = runtime_, tasks = topology_.tasks] {
    for (const TaskAddress& task : tasks | std::views::drop(1)) {
      runtime->client().link_lost(task.address, "its generation is over", true);
    }
  });
  Executor executor(graph_, JobCluster(runtime_, topology_), {.training = false});
  Metrics metrics = job_.model.evaluate ? job_.model.evaluate(executor) : Metrics{};
  if (job_.model.finish) job_.model.finish(executor);
  return metrics;
}

}  // namespace tensact::detail

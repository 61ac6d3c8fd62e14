// The other side of executing plans: it sends partitions to their hosts, starts runs, and puts their results together.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "actors/messages.hpp"

namespace tensact::detail {

/// A plan whose partitions have been sent to their hosts.
struct Plan {
  PlanId id = 0;
  /// Without their programs. This task's own comes last.
  std::vector<PlacedPartition> parts;
  std::size_t fetch_count = 0;
  /// Set once a host can no longer run it. Install it again.
  std::atomic<bool> lost = false;
  std::optional<Failure> why_lost;

  /// Hosts must hear of runs in the order of their numbers.
  std::mutex start_mutex;
  std::uint64_t last_started = 0;
};

/// A number that no other process will pick.
std::uint64_t random_id();

/// Any thread may call it.
class Client {
 public:
  Client(std::string address, Post post) : address_(std::move(address)), post_(std::move(post)) {}

  std::shared_ptr<Plan> install(ScopeId scope, std::vector<PlacedPartition> parts);
  void remove(const Plan& plan);

  /// `reply` must not start a run itself.
  RunId start(const std::shared_ptr<Plan>& plan, const RunSettings& settings, std::span<const Tensor> feeds,
              Reply<std::vector<Tensor>> reply);
  /// The run ends with this failure as soon as its kernels on this task have returned. Other tasks are not awaited.
  void fail(RunId id, const Failure& failure);
  /// Fails the run as `fail` does, but lets each task add what it was waiting for. A later `fail` ends the wait for
  /// that.
  void time_out(RunId id, const std::string& message);

  void receive(const std::string& from, ClientMessage message);
  /// With `for_good`, later runs that need the peer fail at once.
  void link_lost(const std::string& peer, const std::string& reason, bool for_good);

 private:
  struct Pending {
    std::shared_ptr<Plan> plan;
    Reply<std::vector<Tensor>> reply;
    std::vector<Tensor> results;
    std::vector<bool> awaited;
    std::optional<Failure> failure;
    bool starting = true;
    bool aborted = false;
    bool timed_out = false;
    /// Other tasks are still awaited, for what they have to say.
    bool explaining = false;
  };
  using Runs = std::map<RunId, Pending>;

  void on(const std::string& from, RunDone message);
  void on(const std::string& from, const PlanLost& message);
  void settle(std::unique_lock<std::mutex> lock, Runs::iterator run);

  std::string address_;
  Post post_;
  std::mutex mutex_;
  std::map<PlanId, std::shared_ptr<Plan>> plans_;

  std::map<std::string, std::string> gone_for_good_;
  Runs runs_;
};

}  // namespace tensact::detail

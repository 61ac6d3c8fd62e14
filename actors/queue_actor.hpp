// A queue actor owns the items of one queue. It receives requests to add, take, count and close, keeps those that must
// wait, and answers each through the function that came with it.
#pragma once

#include <deque>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "actors/actor.hpp"
#include "actors/outcome.hpp"
#include "ops/program.hpp"

namespace tensact::detail {

class Run;
using QueueItem = std::vector<Tensor>;

/// The run of a request lives for as long as its reply does.
struct Enqueue {
  const Run* run;
  QueueItem item;
  Reply<Nothing> reply;
};
struct Dequeue {
  const Run* run;
  /// 0 for one item that is not stacked.
  std::int64_t count;
  bool allow_fewer;
  Reply<QueueItem> reply;
};
struct CloseQueue {
  Reply<Nothing> reply;
};
struct MeasureQueue {
  Reply<Tensor> reply;
};
/// Some run has failed, and its requests must stop waiting.
struct DropFailedRuns {};
using QueueRequest = std::variant<Enqueue, Dequeue, CloseQueue, MeasureQueue, DropFailedRuns>;

/// Requests of one kind are served in the order of their arrival.
class QueueActor final : public VariantBehavior<QueueActor, QueueRequest> {
 public:
  /// From the attributes of any of the queue's ops.
  explicit QueueActor(const Attributes& queue);

  void on(Enqueue request);
  void on(Dequeue request);
  void on(const CloseQueue& request);
  void on(const MeasureQueue& request) const { request.reply(Tensor::scalar<std::int64_t>(std::ssize(items_))); }
  void on(DropFailedRuns /*request*/);

 private:
  void serve();
  bool serve_producer();
  bool serve_consumer();
  QueueItem take(const Dequeue& request, std::int64_t count);
  Failure withdrawn(std::string_view wanted) const;

  std::string name_;
  std::int64_t capacity_;
  std::int64_t reserve_;
  bool shuffle_;
  std::mt19937_64 random_;
  bool closed_ = false;
  std::deque<QueueItem> items_;
  std::deque<Enqueue> producers_;
  std::deque<Dequeue> consumers_;
};

}  // namespace tensact::detail

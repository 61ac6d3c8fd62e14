// Queues pass items from run to run, and from task to task. Each is an actor, and its ops wait without holding a
// thread. An enqueue or a dequeue that is cancelled or times out has moved no item; see `RunOptions`.
#pragma once

#include <cstdint>
#include <memory>
#include <tensact/ops/value.hpp>

namespace tensact {

namespace detail {
struct QueueDeclaration;
}

struct QueueOptions {
  /// Items come out in an order that the graph's seed decides, rather than first in, first out.
  bool shuffle = false;
  /// Until the queue is closed, a dequeue waits rather than leave fewer items, so that they mix well.
  std::int64_t min_after_dequeue = 0;
};

struct DequeueOptions {
  /// The op waits for these.
  Values after;
  /// For `dequeue_many`: a closed queue gives the items that it has left, even if they are fewer.
  bool allow_fewer = false;
};

/// A queue whose items have several parts, such as an image and its label.
class TupleQueue {
 public:
  /// An effect, which waits for room. It fails with `Cancelled` if the queue is closed first.
  Value enqueue(const Values& item, SourceLine line = {}) const;
  /// Waits for an item. It fails with `OutOfRange` if the queue is closed and empty.
  Values dequeue(const DequeueOptions& options = {}, SourceLine line = {}) const;
  /// Takes `count` items at once, stacked along a new first axis. They may be more than the capacity.
  Values dequeue_many(std::int64_t count, const DequeueOptions& options = {}, SourceLine line = {}) const;
  /// An effect. The stored items can still be taken.
  Value close(SourceLine line = {}) const;
  /// The number of stored items, as an int64 scalar.
  Value size(SourceLine line = {}) const;

 private:
  friend class Graph;
  explicit TupleQueue(std::shared_ptr<const detail::QueueDeclaration> queue) : queue_(std::move(queue)) {}

  std::shared_ptr<const detail::QueueDeclaration> queue_;
};

/// The same, for items of one tensor.
class Queue {
 public:
  Value enqueue(const Value& item, SourceLine line = {}) const { return queue_.enqueue({item}, line); }
  Value dequeue(const DequeueOptions& options = {}, SourceLine line = {}) const {
    return queue_.dequeue(options, line)[0];
  }
  Value dequeue_many(std::int64_t count, const DequeueOptions& options = {}, SourceLine line = {}) const {
    return queue_.dequeue_many(count, options, line)[0];
  }
  Value close(SourceLine line = {}) const { return queue_.close(line); }
  Value size(SourceLine line = {}) const { return queue_.size(line); }

 private:
  friend class Graph;
  explicit Queue(TupleQueue queue) : queue_(std::move(queue)) {}

  TupleQueue queue_;
};

}  // namespace tensact

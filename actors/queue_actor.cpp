#include "actors/queue_actor.hpp"

#include <algorithm>
#include <cstring>

#include "actors/run.hpp"
#include "ops/control/routing.hpp"

namespace tensact::detail {
namespace {

template <class Request>
Request pop(std::deque<Request>& requests) {
  Request first = std::move(requests.front());
  requests.pop_front();
  return first;
}

Tensor stack_part(const std::deque<QueueItem>& items, std::size_t part, std::int64_t count) {
  const Spec spec = spec_of(items[0][part]);
  Tensor stack(spec.dtype, stacked(spec, count).shape);
  for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
    const Tensor& row = items[i][part];
    if (spec_of(row) != spec) fail("items of {} and {} can't be stacked", to_string(spec), to_string(spec_of(row)));
    std::memcpy(stack.mutable_bytes().data() + i * row.bytes().size(), row.bytes().data(), row.bytes().size());
  }
  return stack;
}

}  // namespace

QueueActor::QueueActor(const Attributes& queue)
    : name_(queue.get<std::string>("name")),
      capacity_(queue.integer("capacity")),
      reserve_(queue.integer("min_after_dequeue")),
      shuffle_(queue.flag("shuffle")),
      random_(static_cast<std::uint64_t>(queue.integer("key"))) {}

void QueueActor::on(Enqueue request) {
  producers_.push_back(std::move(request));
  serve();
  if (!producers_.empty() && producers_.back().run->failed()) on(DropFailedRuns{});
}

void QueueActor::on(Dequeue request) {
  consumers_.push_back(std::move(request));
  serve();
  if (!consumers_.empty() && consumers_.back().run->failed()) on(DropFailedRuns{});
}

void QueueActor::on(const CloseQueue& request) {
  closed_ = true;
  serve();
  request.reply({});
}

void QueueActor::on(DropFailedRuns /*request*/) {
  const auto drop = [this](auto& waiting, std::string_view wanted) {
    for (auto all = std::exchange(waiting, {}); !all.empty();) {
      auto request = pop(all);
      request.run->failed() ? request.reply(withdrawn(wanted)) : waiting.push_back(std::move(request));
    }
  };
  drop(producers_, "room");
  drop(consumers_, "items");
  serve();
}

Failure QueueActor::withdrawn(std::string_view wanted) const {
  return {Failure::Kind::cancelled,
          fmt::format("waits for {} in queue '{}', which holds {} of {}", wanted, name_, items_.size(), capacity_)};
}

void QueueActor::serve() {
  while (serve_consumer() || serve_producer()) {
  }
}

bool QueueActor::serve_producer() {
  if (producers_.empty()) return false;
  if (producers_.front().run->failed()) {
    pop(producers_).reply(withdrawn("room"));
    return true;
  }
  if (closed_) {
    pop(producers_).reply(Failure{Failure::Kind::cancelled, fmt::format("queue '{}' is closed", name_)});
    return true;
  }
  // A consumer that wants more than fits makes room for what it wants.
  const bool wanted = !consumers_.empty() && std::ssize(items_) - reserve_ < consumers_.front().count;
  if (std::ssize(items_) >= capacity_ && !wanted) return false;
  Enqueue request = pop(producers_);
  request.reply(attempt([&] {
    // Whoever fed a tensor may fill it again, and a view would keep more than itself alive.
    for (Tensor& part : request.item) {
      if (!part.is_unique()) part = part.copy();
    }
    items_.push_back(std::move(request.item));
  }));
  return true;
}

bool QueueActor::serve_consumer() {
  if (consumers_.empty()) return false;
  if (consumers_.front().run->failed()) {
    pop(consumers_).reply(withdrawn("items"));
    return true;
  }
  const std::int64_t wanted = std::max<std::int64_t>(consumers_.front().count, 1);
  if (!closed_ && std::ssize(items_) - reserve_ < wanted) return false;
  const Dequeue request = pop(consumers_);
  request.reply(attempt([&] {
    if (items_.empty() || (std::ssize(items_) < wanted && !request.allow_fewer)) {
      fail<OutOfRange>("queue '{}' is closed, and has {} of the {} items wanted", name_, items_.size(), wanted);
    }
    return take(request, std::min(wanted, std::ssize(items_)));
  }));
  return true;
}

QueueItem QueueActor::take(const Dequeue& request, std::int64_t count) {
  for (std::size_t i = 0; shuffle_ && std::cmp_less(i, count); ++i) {
    std::swap(items_[i], items_[i + random_() % (items_.size() - i)]);
  }
  if (request.count == 0) return pop(items_);
  QueueItem stacks;
  for (std::size_t part = 0; part < items_[0].size(); ++part) stacks.push_back(stack_part(items_, part, count));
  items_.erase(items_.begin(), items_.begin() + count);
  return stacks;
}

}  // namespace tensact::detail

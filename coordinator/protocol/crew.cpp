#include "coordinator/protocol/crew.hpp"

#include <algorithm>

namespace tensact::detail::protocol {
namespace {

/// Each further failure in a row lengthens a worker's rest by this much.
constexpr Duration rest_increment = std::chrono::milliseconds(500);
/// A slow attempt is remembered for some this many later ones.
constexpr int attempt_memory = 64;

}  // namespace

template <class Change>
void Crew::update(int worker, const Change& change) {
  Hand& hand = hands_.at(worker);
  line_.erase({hand.leases.size(), hand.turn, worker});
  change(hand);
  hand.turn = ++turns_;
  if (!hand.rests_until) line_.emplace(hand.leases.size(), hand.turn, worker);
}

void Crew::add(int worker, const std::string& address) {
  hands_.try_emplace(worker);
  update(worker, [&](Hand& hand) { hand.address = address; });
}

void Crew::remove(int worker) {
  const Hand& hand = hands_.at(worker);
  line_.erase({hand.leases.size(), hand.turn, worker});
  hands_.erase(worker);
}

const Crew::Hand* Crew::find(int worker) const {
  const auto found = hands_.find(worker);
  return found == hands_.end() ? nullptr : &found->second;
}

std::optional<int> Crew::next(std::size_t depth) const {
  if (line_.empty()) return std::nullopt;
  const auto& [leases, turn, worker] = *line_.begin();
  return leases < depth ? std::optional(worker) : std::nullopt;
}

void Crew::assign(int worker, const Lease& lease, Time now) {
  update(worker, [&](Hand& hand) {
    if (hand.leases.empty()) hand.busy_since = now;
    hand.leases.push_back(lease);
  });
}

void Crew::release(int worker, AttemptId attempt, Time now) {
  update(worker, [&](Hand& hand) {
    if (!hand.leases.empty() && hand.leases.front().attempt == attempt) hand.busy_since = now;
    std::erase_if(hand.leases, [&](const Lease& lease) { return lease.attempt == attempt; });
  });
}

void Crew::note_success(int worker, Time now) {
  Hand& hand = hands_.at(worker);
  hand.failures = 0;
  hand.expiries = 0;
  ++successes_;
  attempt_time_ = std::max(now - hand.busy_since, attempt_time_ - attempt_time_ / attempt_memory);
}

void Crew::note_failure(int worker, Time now) {
  update(worker, [&](Hand& hand) {
    if (hand.failures == 0) hand.successes_at_failure = successes_;
    hand.rests_until = now + rest_increment * hand.failures++;
  });
}

void Crew::note_expiry(int worker, Time now) {
  update(worker, [&](Hand& hand) {
    ++hand.expiries;
    hand.rests_until = now;
  });
}

void Crew::note_alive(int worker, Time now) {
  const std::optional<Time> rests_until = hands_.at(worker).rests_until;
  if (rests_until && now >= *rests_until) update(worker, [](Hand& hand) { hand.rests_until.reset(); });
}

bool Crew::is_at_fault(int worker, int failures) const {
  const Hand& hand = hands_.at(worker);
  return hand.failures >= failures && successes_ > hand.successes_at_failure && hands_.size() > 1;
}

}  // namespace tensact::detail::protocol

#include "coordinator/protocol/ledger.hpp"

#include <algorithm>
#include <functional>

namespace tensact::detail::protocol {

bool Ledger::is_possible(const Progress& progress) {
  constexpr std::int64_t max_count = std::int64_t{1} << 60;
  for (const std::int64_t count : {progress.step, progress.examples, progress.contributions_applied,
                                   progress.contributions_dropped, progress.next_batch}) {
    if (count < 0 || count > max_count) return false;
  }
  const std::vector<Batch>& open = progress.open_batches;
  return open.empty() || (open.front() >= 0 && open.back() < progress.next_batch &&
                          std::ranges::adjacent_find(open, std::greater_equal{}) == open.end());
}

Ledger::Ledger(const Progress& progress)
    : next_(progress.next_batch), open_(progress.open_batches.begin(), progress.open_batches.end()) {}

Batch Ledger::pending_after(Batch batch) const {
  const auto open = open_.upper_bound(batch);
  return open != open_.end() ? *open : std::max(batch + 1, next_);
}

void Ledger::mark_applied(Batch batch) {
  while (next_ <= batch) open_.insert(open_.end(), next_++);
  open_.erase(batch);
}

void Ledger::describe(Progress& progress) const {
  progress.next_batch = next_;
  progress.open_batches.assign(open_.begin(), open_.end());
}

}  // namespace tensact::detail::protocol

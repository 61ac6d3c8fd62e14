// Which batches are applied.
#pragma once

#include <set>

#include "coordinator/protocol/progress.hpp"

namespace tensact::detail::protocol {

/// A batch that is not applied is pending. There is no last one: limits are the caller's.
class Ledger {
 public:
  /// Whether some sequence of commits could have led there. A checkpoint's word is not taken for it.
  static bool is_possible(const Progress& progress);

  explicit Ledger(const Progress& progress);

  Batch first_pending() const { return pending_after(-1); }
  Batch pending_after(Batch batch) const;
  void mark_applied(Batch batch);
  /// Sets `next_batch` and `open_batches`.
  void describe(Progress& progress) const;

 private:
  Batch next_;
  std::set<Batch> open_;
};

}  // namespace tensact::detail::protocol

// What one range of the classes adds to a softmax's loss, so that each range can be computed on another task.
#pragma once

#include <cstdint>
#include <tensact/ops/value.hpp>

namespace tensact {

/// Both are shaped like the labels.
struct PartialSoftmax {
  /// log(sum(exp(logits))) of each row, which needs a finite logit.
  Value log_sum_exp;
  /// 0 if the label is in another range.
  Value label_logit;
};

/// The last axis of `logits` holds consecutive classes from `first` on, of `classes` in all. The labels are int64, and
/// one outside [0, classes) fails the run with `OutOfRange`.
PartialSoftmax partial_softmax(const Value& logits, const Value& labels, std::int64_t first, std::int64_t classes,
                               SourceLine line = {});

}  // namespace tensact

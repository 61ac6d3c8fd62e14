// From logits to probabilities and losses. Logits are floating-point numbers of any size; -inf rules a class out.
#pragma once

#include <tensact/ops/value.hpp>

namespace tensact {

/// exp(x) / sum(exp(x)) along `axis`.
Value softmax(const Value& x, int axis = -1, SourceLine line = {});

/// x - log(sum(exp(x))) along `axis`.
Value log_softmax(const Value& x, int axis = -1, SourceLine line = {});

/// One loss a row, -log_softmax(logits)[label], from `logits` of shape [..., classes] and `labels` of shape [...].
/// Labels are class ids of type int32, int64 or uint8; one outside [0, classes) fails the run with `OutOfRange`.
Value softmax_cross_entropy(const Value& logits, const Value& labels, SourceLine line = {});

}  // namespace tensact

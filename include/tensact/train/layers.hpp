// Layers and metrics, built from ordinary ops.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tensact/ops/value.hpp>
#include <tensact/ops/variable.hpp>

namespace tensact {

struct DenseOptions {
  /// For the kernel. Without one, it is `glorot_uniform`.
  std::optional<Initializer> initializer;
  bool bias = true;
};

/// `matmul(x, kernel) + bias`, over the last axis of `x`, whose size must be known. It makes the variables
/// `name/kernel` (inputs x units) and `name/bias` (zeros).
Value dense(const Value& x, std::int64_t units, const std::string& name, const DenseOptions& options = {},
            SourceLine line = {});

/// The share of rows whose largest logit is that of the labelled class: a float32 scalar. `labels` holds class ids, and
/// has the shape of `logits` without the last axis.
Value accuracy(const Value& logits, const Value& labels, SourceLine line = {});

}  // namespace tensact

// Initial weights that are scaled to a layer's size.
//
// The last two axes of `shape` are the inputs and the outputs; any before them are a filter's window. The formulas are
// those of PyTorch's `xavier_*` and `kaiming_*`, so the normal distributions are not truncated.
#pragma once

#include <tensact/ops/shape.hpp>
#include <tensact/ops/variable.hpp>

namespace tensact {

/// Variance 2 / (fan in + fan out).
Initializer glorot_uniform(const Shape& shape);
Initializer glorot_normal(const Shape& shape);

/// Variance 2 / fan in, which suits ReLU.
Initializer he_uniform(const Shape& shape);
Initializer he_normal(const Shape& shape);

}  // namespace tensact

// Linear algebra.
#pragma once

#include <tensact/ops/value.hpp>

namespace tensact {

/// The matrix product, by NumPy's rules: [..., m, k] x [..., k, n] gives [..., m, n], and the leading dimensions
/// broadcast. A vector is a row on the left and a column on the right, and the result lacks that dimension.
/// Both operands have the same type, which is not `boolean`. The product of uint8 is int64; other integers keep their
/// type, and wrap around.
Value matmul(const Value& a, const Value& b, SourceLine line = {});

}  // namespace tensact

// Values that are zero outside a few rows, as the gradient of a lookup is.
//
// A sparse value is a `Value` with the whole table's shape. It stays sparse in sums with other sparse values, products
// with scalars, elementwise ops that keep 0 at 0, `sum` and `mean` over all axes, `histogram`, and updates. Any other
// op gets it dense, with a warning that names the source line.
#pragma once

#include <cstdint>
#include <tensact/ops/value.hpp>

namespace tensact {

bool is_sparse(const Value& x);

struct SparseRows {
  /// Each id once.
  Value ids;
  Value rows;
};
/// The rows of a sparse value that may differ from zero.
SparseRows sparse_rows(const Value& x, SourceLine line = {});

/// The value of that shape which is zero but for these rows. Those of a repeated id are summed.
Value make_sparse(const Value& ids, const Value& rows, const Shape& shape, SourceLine line = {});

/// The same elements, as an ordinary value, and without a warning.
Value to_dense(const Value& x, SourceLine line = {});

/// How many elements fall into each of `bins` equal parts of [low, high], as int64. The last part includes `high`.
Value histogram(const Value& x, std::int64_t bins, double low, double high, SourceLine line = {});

}  // namespace tensact

// Looking up rows of tables, and the primitives that a lookup is made of. Ids are int64.
#pragma once

#include <cstdint>
#include <tensact/ops/value.hpp>

namespace tensact {

/// The rows of `table` for `ids`, which may have any shape. Each distinct row is fetched once, from the shard that
/// holds it. The gradient of a variable is sparse. An id outside the table is an `OutOfRange`.
Value embedding_lookup(const Value& table, const Value& ids, SourceLine line = {});

enum class Pooling : std::uint8_t { sum, mean };

/// One row for each bag of ids. `ids` is a vector of all bags, one after the other, and `lengths` says how many ids
/// each has. An empty bag gives zeros.
Value embedding_bag(const Value& table, const Value& ids, const Value& lengths, Pooling pooling = Pooling::mean,
                    SourceLine line = {});

struct Unique {
  /// A vector, in the order of first appearance.
  Value values;
  /// Shaped like the ids, which are `take(values, inverse)`.
  Value inverse;
};
Unique unique(const Value& ids, SourceLine line = {});

/// Deals the rows of `x` into `count` values, keeping their order: row i goes to number `parts[i]`.
Values partition(const Value& x, const Value& parts, int count, SourceLine line = {});

/// The reverse of `partition`, with the same `parts`.
Value stitch(const Values& pieces, const Value& parts, SourceLine line = {});

/// The rows of `table` for a vector of ids. For a variable, a plan partitions the ids, has each shard gather its own
/// rows, and stitches those together.
Value gather(const Value& table, const Value& ids, SourceLine line = {});

}  // namespace tensact

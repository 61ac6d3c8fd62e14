// Broadcasting lines shapes up at their ends. So [?, 1] with [?] pairs every example with every other, and a loss made
// of that trains without an error, to nonsense.
#pragma once

#include <span>
#include <tensact/ops/shape.hpp>

namespace tensact::detail {

/// Throws, with the remedy, if two operands begin with an unknown size, differ in rank, and broadcasting would give
/// each of those sizes an axis of its own in the result.
void require_aligned_batches(std::span<const Spec> operands);

}  // namespace tensact::detail

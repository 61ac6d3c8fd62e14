// Ops that give a value the shape of another, for gradient rules. They depend on `like` only where static shapes
// leave the result open, because such an edge keeps `like` in memory until the backward pass gets there.
#pragma once

#include <tensact/ops/value.hpp>

namespace tensact::detail {

/// Undoes broadcasting: sums `x` down to the shape of `like`. It adds no node if static shapes prove that nothing was
/// broadcast. An unknown size of `like` may turn out to be 1, so it proves nothing: skip the call if you know better.
Value sum_like(const Value& x, const Value& like);
Value broadcast_like(const Value& x, const Value& like);
Value reshape_like(const Value& x, const Value& like);

}  // namespace tensact::detail

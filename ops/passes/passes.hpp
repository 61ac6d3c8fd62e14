// Rewrites that make a program cheaper to run and leave its results the same, bit for bit.
//
// Each keeps the parameters and the results, in order, and every random or stateful node that a result depends on
// through inputs or controls. Node numbers change. All are deterministic, and take time about linear in the size.
#pragma once

#include "ops/program.hpp"

namespace tensact::detail {

/// Drops the nodes that no result depends on.
Program prune(Program program);

/// Folds constants, merges common subexpressions, fuses elementwise groups and prunes.
Program optimize(Program program);

}  // namespace tensact::detail

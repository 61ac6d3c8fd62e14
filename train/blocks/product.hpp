// The product of two grids of blocks, as a part of their graph.
#pragma once

#include <string>
#include <vector>

#include "train/blocks/grid.hpp"

namespace tensact::detail {

/// Their types and inner sizes agree. No file is read before `dependencies` are done.
BlockGrid multiply(const BlockGrid& a, const BlockGrid& b, const std::vector<std::string>& tasks,
                   const Values& dependencies, SourceLine line);

}  // namespace tensact::detail

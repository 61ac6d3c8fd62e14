// What a run was waiting for when it timed out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "actors/vertex.hpp"

namespace tensact::detail {

/// One line for each vertex that was busy, or had only some of its inputs. The run must have come to rest.
std::string describe_waits(const Run& run, std::span<const Vertex> vertices);

}  // namespace tensact::detail

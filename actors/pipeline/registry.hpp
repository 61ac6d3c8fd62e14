// The stages that this program can make for a pipeline in another process.
#pragma once

#include <string>
#include <tensact/actors/stage_recipe.hpp>

namespace tensact::detail::pipeline {

/// Throws `InvalidArgument` if this program has no stage with that key.
StageMaker find_stage(const std::string& key);

/// The name of a class, without its namespaces and template arguments.
std::string short_name(const std::type_info& type);

}  // namespace tensact::detail::pipeline

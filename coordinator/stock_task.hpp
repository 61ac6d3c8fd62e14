// The program that the tasks of a `LocalCluster` run.
#pragma once

#include <string>
#include <vector>

namespace tensact::detail {

/// Hosts partitions and shards until its client is gone.
void serve_as_stock_task(const std::vector<std::string>& arguments);

}  // namespace tensact::detail

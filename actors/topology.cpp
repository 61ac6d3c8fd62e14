#include "actors/topology.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

[[noreturn]] void refuse_task(const std::string& name, const std::vector<TaskAddress>& tasks) {
  std::vector<std::string> names;
  std::ranges::transform(tasks, std::back_inserter(names), &TaskAddress::name);
  fail("there is no task '{}'; the tasks are {}", name, fmt::join(names, ", "));
}

}  // namespace

const TaskAddress& Topology::task(const std::string& name) const {
  const auto found = std::ranges::find(tasks, name, &TaskAddress::name);
  if (found == tasks.end()) refuse_task(name, tasks);
  return *found;
}

std::vector<std::string> Topology::matching(const DeviceName& device) const {
  if (!device.processor.empty() && device.processor != "cpu:0") {
    fail("there is no {}; each task has only cpu:0", device.processor);
  }
  std::vector<std::string> names;
  for (const TaskAddress& task : tasks) {
    if (device.allows(task.name)) names.push_back(task.name);
  }
  if (names.empty()) refuse_task(DeviceName{device.role, device.index}.text(), tasks);
  return names;
}

}  // namespace tensact::detail

// How a task finds out who it is, where to listen, and where the chief is.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <tensact/coordinator/training.hpp>

#include "coordinator/protocol/messages.hpp"
#include "transport/endpoint.hpp"

namespace tensact::detail {

struct TaskName {
  /// None for the chief.
  std::optional<protocol::Role> role;
  int index = 0;

  /// Reads "chief:0", "ps:1" or "worker:2".
  static TaskName parse(const std::string& text);
  std::string text() const;
};

struct Meeting {
  TaskName self;
  Endpoint::Options endpoint;
  /// The launcher's private directory, if a launcher started this task.
  std::filesystem::path launcher_directory;
  /// Empty while it is not known. A new chief may have a new address.
  std::function<std::string()> find_chief;
  /// For the chief, once it listens.
  std::function<void(const std::string& address)> announce;
};

/// What a launcher puts in a task's environment.
std::vector<std::string> launcher_environment(const TaskName& task, const std::filesystem::path& directory);

/// None if this process is not a task, and so is to start them. A cluster file sets the counts in `replication`.
std::optional<Meeting> find_meeting(const TrainingOptions& options, Replication& replication);

/// Where a task listens among others on this machine. Each process has an address of its own, so that nothing that was
/// meant for its predecessor reaches it.
std::string local_address(Transport transport, const std::filesystem::path& directory, const std::string& task);
/// The job's key, or the one that was made in `directory`, or none if the wire needs none.
std::optional<Key> wire_key(const Deployment& deployment, const std::filesystem::path& directory);
/// Makes the key that `wire_key` would look for in `directory`, if any.
void provide_key(const Deployment& deployment, const std::filesystem::path& directory);

}  // namespace tensact::detail

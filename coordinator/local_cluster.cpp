#include <dlfcn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <list>
#include <tensact/coordinator/local_cluster.hpp>

#include "coordinator/log.hpp"
#include "coordinator/meeting.hpp"
#include "coordinator/network.hpp"
#include "coordinator/private_directory.hpp"
#include "coordinator/process.hpp"
#include "coordinator/stock_task.hpp"

namespace tensact {
namespace detail {
namespace {

constexpr int max_local_tasks = 256;

/// The program is installed beside the library, which is the one thing whose place every client knows.
std::filesystem::path stock_program() {
  Dl_info library{};
  ::dladdr(reinterpret_cast<const void*>(&stock_program), &library);
  return std::filesystem::canonical(library.dli_fname).parent_path() / "tensact-task";
}

Network::Handlers dataflow_only(const std::string& name) {
  return {.on_envelope = [](const std::string&,
                            const protocol::Envelope&) { fail("this task is not part of a training job"); },
          .on_link_lost = [](const std::string&, const std::string&) {},
          .on_refusal = [name](const std::string& text) { Log({}, name).say(name + ": " + text); }};
}

Endpoint::Options endpoint_options(Transport transport, const std::filesystem::path& directory,
                                   const std::string& task) {
  return {local_address(transport, directory, task), wire_key({.transport = transport}, directory)};
}

/// A task's standard input is a socket, on which it sends its address. It exits when the other end is closed.
class StockTask {
 public:
  StockTask(std::string name, const LocalClusterOptions& options, const std::filesystem::path& directory)
      : name_(std::move(name)) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail<ResourceExhausted>("can't start {}: {}", name_, std::strerror(errno));
    }
    lifeline_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    process_.emplace(Command{.program = stock_program(),
                             .arguments = {"tensact-task", name_, directory, std::to_string(options.threads),
                                           options.transport == Transport::tcp ? "tcp" : "ipc"},
                             .input = theirs.get()});
  }

  TaskAddress await_address() const {
    const timeval patience{.tv_sec = 60};
    ::setsockopt(lifeline_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    std::array<char, 256> address{};
    ssize_t size = 0;
    do {
      size = ::read(lifeline_.get(), address.data(), address.size());
    } while (size < 0 && errno == EINTR);
    if (size <= 0) fail<Unavailable>("{} did not start", name_);
    return {name_, std::string(address.data(), static_cast<std::size_t>(size))};
  }

  const std::string& name() const { return name_; }
  std::int64_t pid() const { return process_.value().pid(); }

 private:
  std::string name_;
  Descriptor lifeline_;
  std::optional<Child> process_;
};

}  // namespace

void serve_as_stock_task(const std::vector<std::string>& arguments) {
  if (arguments.size() != 4) fail("this program is started by a LocalCluster, not by hand");
  const std::string& name = arguments[0];
  const Transport transport = arguments[3] == "tcp" ? Transport::tcp : Transport::ipc;
  Network network(Scheduler::shared(std::stoi(arguments[2])), name, endpoint_options(transport, arguments[1], name));
  network.open(0, Network::Losses::final);
  network.start(dataflow_only(name));
  const std::string& address = network.self().address;
  if (::write(STDIN_FILENO, address.data(), address.size()) < 0) return;
  for (char ignored = 0; ::read(STDIN_FILENO, &ignored, 1) < 0 && errno == EINTR;) {
  }
}

}  // namespace detail

struct LocalCluster::Impl {
  explicit Impl(const LocalClusterOptions& options) {
    using detail::protocol::Role;
    detail::provide_key({.transport = options.transport}, directory.path());
    network.emplace(detail::Scheduler::shared(options.threads), "client",
                    detail::endpoint_options(options.transport, directory.path(), "client"));
    runtime = network->open(0, detail::Network::Losses::final);
    network->start(detail::dataflow_only("client"));
    for (int i = 0; i < options.ps; ++i) tasks.emplace_back(task_name(Role::ps, i), options, directory.path());
    for (int i = 0; i < options.workers; ++i) tasks.emplace_back(task_name(Role::worker, i), options, directory.path());

    topology.tasks.push_back(network->self());
    for (const detail::StockTask& task : tasks) {
      topology.tasks.push_back(task.await_address());
      if (options.ps == 0 || std::ssize(topology.holders) < options.ps) topology.holders.push_back(task.name());
    }
  }

  detail::PrivateDirectory directory;
  std::list<detail::StockTask> tasks;
  std::optional<detail::Network> network;
  std::shared_ptr<detail::Runtime> runtime;
  detail::Topology topology;
};

LocalCluster::LocalCluster(const LocalClusterOptions& options) {
  const auto in_range = [](int count) { return count >= 0 && count <= detail::max_local_tasks; };
  if (!in_range(options.ps) || !in_range(options.workers) || options.ps + options.workers == 0) {
    detail::fail("a LocalCluster needs at least one task, and at most {} ps tasks and as many workers",
                 detail::max_local_tasks);
  }
  LocalClusterOptions settled = options;
  if (settled.threads == 0) settled.threads = std::max(1, detail::usable_cores() / (options.ps + options.workers + 1));
  impl_ = std::make_unique<Impl>(settled);
}

LocalCluster::~LocalCluster() {
  // An executor may outlive its cluster. Its runs then fail at once.
  for (const detail::TaskAddress& task : impl_->topology.tasks) {
    impl_->runtime->client().link_lost(task.address, "its LocalCluster is gone", true);
  }
}

std::int64_t LocalCluster::pid(const std::string& task) const {
  const auto found = std::ranges::find(impl_->tasks, impl_->topology.task(task).name, &detail::StockTask::name);
  return found != impl_->tasks.end() ? found->pid() : ::getpid();
}

std::shared_ptr<detail::Runtime> LocalCluster::runtime() const { return impl_->runtime; }
detail::Topology LocalCluster::topology() const { return impl_->topology; }

}  // namespace tensact

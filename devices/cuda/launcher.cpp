#include "devices/cuda/launcher.hpp"

#include <algorithm>

#include "devices/cuda/collectives.hpp"
#include "devices/cuda/own_kernels.hpp"
#include "devices/kernels/launching.hpp"

namespace tensact::detail::cuda {
namespace {

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

struct CapturedGraph final : Capture {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
};

}  // namespace

Blas& Launcher::start_blas() { return blas_ ? *blas_ : blas_.emplace(stream()); }

bool Launcher::may_wait(const Command& command) {
  if (const auto* wait = std::get_if<command::Wait>(&command)) {
    return !static_cast<const StreamEvent&>(*wait->event).has_passed();
  }
  return std::holds_alternative<command::Collective>(command);
}

void Launcher::enqueue(const Command& command) {
  std::visit([this](const auto& each) { this->put(each); }, command);
}

std::shared_ptr<Capture> Launcher::capture(const Commands& commands) {
  // Allocating and loading are not for a thread that captures.
  start_blas();
  kernels_.load(commands);

  // In this mode other threads may go on allocating and polling.
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "begin a capture");
  std::optional<Failure> failure;
  try {
    for (const Command& command : commands) enqueue(command);
  } catch (...) {
    failure = Failure::current();
  }
  // A capture that went wrong must be ended too.
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream(), &graph);
  const OwnedGraph owner(graph);
  static_cast<void>(cudaGetLastError());
  // Another thread has waited for the whole device, as `torch.cuda.synchronize` does. That also fails the commands.
  if (ended == cudaErrorStreamCaptureInvalidated) return nullptr;
  if (failure) failure->raise();
  check(ended, "end a capture");

  auto captured = std::make_shared<CapturedGraph>();
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiate a graph");
  captured->executable.reset(executable);
  return captured;
}

void Launcher::put(const command::Launch& launch) {
  if (!launch.generated) {
    check(static_cast<cudaError_t>(launch_builtin(launch, stream())), "launch a kernel");
    return;
  }
  // CUDA reads as many bytes as the kernel's parameter has, its padding included.
  alignas(16) std::array<std::byte, most_argument_bytes> padded{};
  std::copy_n(launch.arguments.data(), launch.arguments.size(), padded.data());
  void* arguments = padded.data();
  const void* kernel = kernels_.kernel_for(launch.generated->source);
  check(cudaLaunchKernel(kernel, dim3(launch.geometry.blocks), dim3(launch.geometry.threads), &arguments, 0, stream()),
        "launch a generated kernel");
}

void Launcher::put(const command::Gemm& gemm) { start_blas().multiply(gemm); }

void Launcher::put(const command::Copy& copy) const {
  if (copy.bytes == 0 || copy.to == copy.from) return;
  const bool within_host = allocations_.kind_of(copy.to, copy.bytes) == Memory::pinned &&
                           allocations_.kind_of(copy.from, copy.bytes) == Memory::pinned;
  check(within_host ? launch_copy(copy, stream())
                    : cudaMemcpyAsync(copy.to, copy.from, copy.bytes, cudaMemcpyDefault, stream()),
        "copy");
}

void Launcher::put(const command::Zero& zero) const {
  if (zero.bytes > 0) check(cudaMemsetAsync(zero.to, 0, zero.bytes, stream()), "zero memory");
}

void Launcher::put(const command::Scale& scale) const {
  if (scale.count > 0) check(launch_scale(scale, stream()), "scale");
}

void Launcher::put(const command::Record& record) const {
  auto& event = static_cast<StreamEvent&>(*record.event);
  const cudaError_t status = cudaEventRecord(event.handle.get(), stream());
  event.pass();
  check(status, "record an event");
}

void Launcher::put(const command::Wait& wait) const {
  const auto& event = static_cast<const StreamEvent&>(*wait.event);
  event.await();
  check(cudaStreamWaitEvent(stream(), event.handle.get(), cudaEventWaitDefault), "wait for an event");
}

void Launcher::put(const command::Replay& replay) const {
  check(cudaGraphLaunch(static_cast<CapturedGraph&>(*replay.capture).executable.get(), stream()), "replay a graph");
}

void Launcher::put(const command::Collective& collective) const {
  static_cast<Group&>(*collective.communicator).enqueue(collective, stream());
}

}  // namespace tensact::detail::cuda

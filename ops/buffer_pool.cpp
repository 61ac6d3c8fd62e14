#include "ops/buffer_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool reuse_buffers = false;  // Reuse and rounding would hide overruns from the sanitizer.
#else
constexpr bool reuse_buffers = true;
#endif

constexpr std::size_t smallest_bytes = 256;
constexpr std::size_t mapped_from_bytes = std::size_t{128} << 10;
constexpr std::size_t huge_pages_from_bytes = std::size_t{4} << 20;
/// Idle buffers beyond this make room for new ones, so the pool stays near the peak of what is in use.
constexpr std::size_t idle_allowance_bytes = std::size_t{32} << 20;
/// Sizes are rounded up to one of eight steps per power of two.
constexpr unsigned step_bits = 3;

struct IdleBuffer {
  IdleBuffer* next;
};

struct alignas(buffer_alignment) SizeClass {
  std::mutex mutex;
  IdleBuffer* idle = nullptr;
};

constinit std::array<SizeClass, 64U << step_bits> size_classes;
constinit std::atomic<std::size_t> bytes_in_use = 0;
constinit std::atomic<std::size_t> bytes_held = 0;

std::size_t class_of(std::size_t bytes) {
  const std::size_t last = std::max(bytes, smallest_bytes) - 1;
  const std::size_t shift = std::bit_width(last) - 1 - step_bits;
  return (shift << step_bits) + (last >> shift) - (1U << step_bits);
}

std::size_t capacity_of(std::size_t size_class) {
  const std::size_t steps = (1U << step_bits) + size_class % (1U << step_bits) + 1;
  return steps << (size_class >> step_bits);
}

void* obtain(std::size_t capacity) {
  void* memory = nullptr;
  if (capacity < mapped_from_bytes || !reuse_buffers) {
    if (::posix_memalign(&memory, buffer_alignment, capacity) != 0) return nullptr;
  } else {
    memory = ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    if (capacity >= huge_pages_from_bytes) ::madvise(memory, capacity, MADV_HUGEPAGE);
  }
  bytes_held += capacity;
  return memory;
}

void discard(void* memory, std::size_t capacity) {
  bytes_held -= capacity;
  if (capacity < mapped_from_bytes || !reuse_buffers) {
    std::free(memory);
  } else {
    ::munmap(memory, capacity);
  }
}

IdleBuffer* pop_idle(std::size_t size_class) {
  SizeClass& list = size_classes[size_class];
  const std::lock_guard lock(list.mutex);
  IdleBuffer* buffer = list.idle;
  if (buffer != nullptr) list.idle = buffer->next;
  return buffer;
}

/// Discards idle buffers, largest first, until `bytes` of them are gone.
void discard_idle(std::size_t bytes) {
  std::size_t discarded = 0;
  for (std::size_t size_class = size_classes.size(); size_class-- > 0 && discarded < bytes;) {
    while (discarded < bytes) {
      IdleBuffer* buffer = pop_idle(size_class);
      if (buffer == nullptr) break;
      discard(buffer, capacity_of(size_class));
      discarded += capacity_of(size_class);
    }
  }
}

}  // namespace

std::byte* take_buffer(std::size_t bytes) {
  const std::size_t size_class = class_of(bytes);
  const std::size_t capacity = reuse_buffers ? capacity_of(size_class) : bytes;
  void* memory = pop_idle(size_class);
  if (memory == nullptr) {
    if (bytes_held > bytes_in_use + idle_allowance_bytes) discard_idle(capacity);
    memory = obtain(capacity);
  }
  if (memory == nullptr) {
    trim_buffer_pool();
    memory = obtain(capacity);
  }
  if (memory == nullptr) fail<ResourceExhausted>("out of memory for a tensor of {} bytes", bytes);
  bytes_in_use.fetch_add(capacity, std::memory_order_relaxed);
  return static_cast<std::byte*>(memory);
}

void return_buffer(std::byte* buffer, std::size_t bytes) noexcept {
  const std::size_t size_class = class_of(bytes);
  bytes_in_use.fetch_sub(reuse_buffers ? capacity_of(size_class) : bytes, std::memory_order_relaxed);
  if (!reuse_buffers) {
    discard(buffer, bytes);
    return;
  }
  SizeClass& list = size_classes[size_class];
  const std::lock_guard lock(list.mutex);
  list.idle = new (buffer) IdleBuffer{list.idle};
}

std::size_t buffer_bytes_in_use() { return bytes_in_use; }

void trim_buffer_pool() noexcept { discard_idle(SIZE_MAX); }

}  // namespace tensact::detail

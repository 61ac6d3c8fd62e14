// Turns a function of single elements into loops. For per-ISA files only: see ops/isa/isa.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ops/math/loops.hpp"

namespace tensact::detail::TENSACT_ISA {

/// The compiler vectorizes loops over bytes far better than loops over `bool`.
using Byte = std::uint8_t;

/// A fixed number of elements, which the compiler turns into a few vector instructions.
inline constexpr std::size_t block_size = 32;

template <class T>
struct Block {
  Block() {}             // NOLINT(modernize-use-equals-default): `Block()` must not spend time on zeros.
  T values[block_size];  // NOLINT(modernize-avoid-c-arrays)
};

template <class T>
struct Cursor {
  /// An element that repeats is spread over `spare`, so that one loop serves both kinds of operand.
  Cursor(Strip strip, std::size_t count, Block<T>&& spare) : data(static_cast<const T*>(strip.data)), step(strip.step) {
    if (step != 0 || count < block_size) return;
    const T repeated = *data;
    for (T& value : spare.values) value = repeated;
    data = spare.values;
  }

  const T* data;
  std::size_t step;
};

template <class Function, class Out, class... In>
[[gnu::always_inline]] inline void run_blocks(Out* out, std::size_t count, Cursor<In>... in) {
  for (; count >= block_size; count -= block_size, out += block_size) {
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (std::size_t i = 0; i < block_size; ++i) out[i] = static_cast<Out>(Function{}(in.data[i]...));
    ((in.data += in.step * block_size), ...);
  }
  for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<Out>(Function{}(in.data[i * in.step]...));
}

/// A `Loop` for a function that gives the same result in scalar and in vector code.
template <class Function, class Out, class... In>
void loop(void* out, const Strip* operands, std::size_t count) {
  [&]<std::size_t... i>(std::index_sequence<i...>) __attribute__((always_inline)) {
    run_blocks<Function>(static_cast<Out*>(out), count, Cursor<In>(operands[i], count, {})...);
  }(std::index_sequence_for<In...>{});
}

/// The loop of a function of one to three `T`s. Its result is a `T` too, unless it gives `bool`.
template <class Function, class T, class... More>
constexpr Loop loop_over() {
  if constexpr (std::is_invocable_v<Function, T, More...>) {
    constexpr bool is_test = std::is_same_v<std::invoke_result_t<Function, T, More...>, bool>;
    return loop<Function, std::conditional_t<is_test, Byte, T>, T, More...>;
  } else {
    return loop_over<Function, T, T, More...>();
  }
}

template <class F>
constexpr Formula on_floats(const char* name, F /*function*/) {
  return {name, {loop_over<F, float>(), loop_over<F, double>()}};
}

template <class F, bool with_bool = false>
constexpr Formula on_numbers(const char* name, F /*function*/) {
  return {name,
          {loop_over<F, float>(), loop_over<F, double>(), loop_over<F, std::int32_t>(), loop_over<F, std::int64_t>(),
           with_bool ? loop_over<F, Byte>() : nullptr, loop_over<F, Byte>()}};
}

template <class F>
constexpr Formula on_all(const char* name, F function) {
  return on_numbers<F, true>(name, function);
}

/// For a function whose operands or result differ in type: `make.operator()<T>()` gives the loop for each type.
template <class Make>
constexpr Formula by_type(const char* name, Make make) {
  const Loop for_bytes = make.template operator()<Byte>();
  return {
    name,
    {make.template operator()<float>(), make.template operator()<double>(), make.template operator()<std::int32_t>(),
     make.template operator()<std::int64_t>(), for_bytes, for_bytes}
  };
}

}  // namespace tensact::detail::TENSACT_ISA

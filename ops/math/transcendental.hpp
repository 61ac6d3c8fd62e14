// exp, log and their kin: on whole vectors for float32, and from libm for float64. For per-ISA files only.
#pragma once

#include <Eigen/Core>

#include "ops/math/loop_templates.hpp"

namespace tensact::detail::TENSACT_ISA {

namespace eigen = Eigen::internal;

inline constexpr std::size_t lanes = eigen::packet_traits<float>::size;
using Packet = float __attribute__((vector_size(lanes * sizeof(float))));
using EigenPacket = eigen::packet_traits<float>::type;

inline Packet all(float value) { return eigen::pset1<EigenPacket>(value); }

/// Eigen's stops falling at e^-88.7, so low arguments are shifted up, and their results scaled back.
inline Packet exp(Packet x) {
  constexpr float exp_of_minus_64 = 1.6038108905486378e-28F;
  const auto low = x < -80.0F;
  const Packet shifted = (x < -110.0F ? all(-110) : x) + (low ? all(64) : all(0));
  return eigen::pexp_float<EigenPacket>(shifted) * (low ? all(exp_of_minus_64) : all(1));
}

/// Eigen's takes no subnormal numbers, so those are scaled up.
inline Packet log(Packet x) {
  constexpr float log_of_scale = 16.635532333438686F;
  const auto tiny = x < 0x1p-126F;
  return eigen::plog_float<EigenPacket>(x * (tiny ? all(0x1p24F) : all(1))) - (tiny ? all(log_of_scale) : all(0));
}

/// Eigen's may round to just beyond 1.
inline Packet tanh(Packet x) {
  const auto y = Packet(eigen::generic_fast_tanh_float<EigenPacket>(x));
  const Packet capped = y > 1.0F ? all(1) : y;
  return capped < -1.0F ? all(-1) : capped;
}

/// Eigen's overflows too early with AVX-512. Up there, the 1 is lost in rounding anyway.
inline Packet expm1(Packet x) {
  const auto near_zero = Packet(eigen::generic_expm1<EigenPacket>(x));
  return x > 20.0F ? exp(x) : near_zero;
}

inline Packet log1p(Packet x) { return eigen::generic_plog1p<EigenPacket>(x); }
inline Packet sin(Packet x) { return eigen::psin_float<EigenPacket>(x); }
inline Packet cos(Packet x) { return eigen::pcos_float<EigenPacket>(x); }

inline double exp(double x) { return __builtin_exp(x); }
inline double log(double x) { return __builtin_log(x); }
inline double tanh(double x) { return __builtin_tanh(x); }
inline double expm1(double x) { return __builtin_expm1(x); }
inline double log1p(double x) { return __builtin_log1p(x); }
inline double sin(double x) { return __builtin_sin(x); }
inline double cos(double x) { return __builtin_cos(x); }

template <class T>
T sigmoid(T x) {
  const T small = exp(x < 0 ? x : -x);
  return (x < 0 ? small : T{} + 1) / (1 + small);
}

template <class T>
T softplus(T x) {
  return (x < 0 ? T{} : x) + log1p(exp(x < 0 ? x : -x));
}

/// The last few elements are padded to a whole vector, so that they round as the others do.
template <class Function>
[[gnu::flatten]] void packet_loop(void* out, const Strip* operands, std::size_t count) {
  const auto* from = static_cast<const float*>(operands[0].data);
  auto* to = static_cast<float*>(out);
  for (std::size_t first = 0; first < count; first += lanes) {
    const std::size_t rest = count - first;
    Packet x{};
    if (rest >= lanes) {
      x = eigen::ploadu<EigenPacket>(from + first);
    } else {
      for (std::size_t i = 0; i < rest; ++i) x[i] = from[first + i];
    }
    const Packet y = Function{}(x);
    if (rest >= lanes) {
      eigen::pstoreu<float, EigenPacket>(to + first, y);
    } else {
      for (std::size_t i = 0; i < rest; ++i) to[first + i] = y[i];
    }
  }
}

/// For a function of one `Packet` or one `double`. An only operand never repeats, as it has the result's shape.
template <class F>
constexpr Formula on_packets(const char* name, F /*function*/) {
  return {name, {packet_loop<F>, loop<F, double, double>}};
}

}  // namespace tensact::detail::TENSACT_ISA

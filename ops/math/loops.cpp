// What each elementwise op computes. This file is compiled once per instruction set.
#include "ops/math/loops.hpp"

#include <limits>

#include "ops/math/loop_templates.hpp"
#include "ops/math/transcendental.hpp"

namespace tensact::detail::TENSACT_ISA {
namespace {

template <class T>
constexpr bool is_float = std::is_floating_point_v<T>;

/// `x` in a type whose arithmetic is defined when it overflows.
template <class T>
auto wrapping(T x) {
  if constexpr (is_float<T>) {
    return x;
  } else {
    return static_cast<std::make_unsigned_t<T>>(x);
  }
}

template <class T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class T>
T absolute(T x) {
  if constexpr (is_float<T>) {
    return static_cast<T>(__builtin_fabs(x));
  } else {
    return static_cast<T>(x < 0 ? -wrapping(x) : wrapping(x));
  }
}

template <class T>
bool is_infinite(T x) {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  return is_float<T> && absolute(x) == infinity;
}

template <class T>
T larger(T a, T b) {
  const T ordered = a < b ? b : a;
  return is_nan(b) ? b : ordered;
}

template <class T>
T smaller(T a, T b) {
  const T ordered = b < a ? b : a;
  return is_nan(b) ? b : ordered;
}

template <class T>
T sign(T x) {
  const auto side = static_cast<T>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
  return is_nan(x) ? x : side;
}

float square_root(float x) { return __builtin_sqrtf(x); }
double square_root(double x) { return __builtin_sqrt(x); }

template <class T>
struct Division {
  T quotient;
  T remainder;
};

template <class T>
Division<T> floor_division(T a, T b) {
  if (b == 0) return {0, 0};
  // The lowest integer divided by -1 would trap.
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return {static_cast<T>(-wrapping(a)), 0};
  const auto quotient = static_cast<T>(a / b);
  const auto rest = static_cast<T>(a % b);
  if (rest == 0 || (rest < 0) == (b < 0)) return {quotient, rest};
  return {static_cast<T>(quotient - 1), static_cast<T>(rest + b)};
}

/// The quotient comes from the exact remainder, because a / b may round up to an integer: 1 // 0.1 is 9.
template <class T>
  requires is_float<T>
Division<T> floor_division(T a, T b) {
  auto rest = static_cast<T>(__builtin_fmod(a, b));
  if (b == 0) return {a / b, rest};
  T quotient = (a - rest) / b;
  if (rest == 0) {
    rest = static_cast<T>(__builtin_copysign(0, b));
  } else if ((rest < 0) != (b < 0)) {
    rest += b;
    quotient -= 1;
  }
  if (quotient == 0) return {static_cast<T>(__builtin_copysign(0, a / b)), rest};
  const auto whole = static_cast<T>(__builtin_floor(quotient));
  return {quotient - whole > T{0.5} ? whole + 1 : whole, rest};
}

float power(float base, float exponent) { return exponent == 2 ? base * base : __builtin_powf(base, exponent); }
double power(double base, double exponent) { return exponent == 2 ? base * base : __builtin_pow(base, exponent); }

template <class T>
T power(T base, T exponent) {
  if (exponent < 0 && absolute(base) != 1) return 0;
  auto result = wrapping(T{1});
  auto factor = wrapping(base);
  for (auto bits = wrapping(exponent); bits != 0; bits /= 2, factor *= factor) {
    if (bits % 2 != 0) result *= factor;
  }
  return static_cast<T>(result);
}

/// Applies `rounding` to floating-point values. Integers stay as they are.
template <class Rounding>
constexpr Formula to_whole(const char* name, Rounding /*rounding*/) {
  return on_numbers(name, []<class T>(T x) { return is_float<T> ? static_cast<T>(Rounding{}(x)) : x; });
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const {
    if constexpr (is_float<From> && !is_float<To>) {
      constexpr To lowest = std::numeric_limits<To>::min();
      constexpr To highest = std::numeric_limits<To>::max();
      if (is_nan(x)) return 0;
      if (x <= static_cast<From>(lowest)) return lowest;
      if (x >= static_cast<From>(highest)) return highest;
    }
    return static_cast<To>(x);
  }
};

template <class To>
constexpr Formula cast_to(const char* name) {
  return by_type(name, []<class From> { return loop<Convert<To>, To, From>; });
}

struct Select {
  template <class T>
  T operator()(Byte condition, T a, T b) const {
    return condition != 0 ? a : b;
  }
};

constexpr Formula table[] = {
    // NOLINT(modernize-avoid-c-arrays)
    on_numbers("add", [](auto a, auto b) { return wrapping(a) + wrapping(b); }),
    on_numbers("subtract", [](auto a, auto b) { return wrapping(a) - wrapping(b); }),
    on_numbers("multiply", [](auto a, auto b) { return wrapping(a) * wrapping(b); }),
    on_floats("divide", [](auto a, auto b) { return a / b; }),
    on_numbers("floor_divide", [](auto a, auto b) { return floor_division(a, b).quotient; }),
    on_numbers("remainder", [](auto a, auto b) { return floor_division(a, b).remainder; }),
    on_numbers("power", [](auto a, auto b) { return power(a, b); }),
    on_numbers("maximum", [](auto a, auto b) { return larger(a, b); }),
    on_numbers("minimum", [](auto a, auto b) { return smaller(a, b); }),
    on_numbers("clip", [](auto x, auto low, auto high) { return smaller(larger(x, low), high); }),
    on_numbers("negative", [](auto x) { return -wrapping(x); }),
    on_numbers("abs", [](auto x) { return absolute(x); }),
    on_numbers("sign", [](auto x) { return sign(x); }),
    on_numbers("square", [](auto x) { return wrapping(x) * wrapping(x); }),
    on_numbers("relu", [](auto x) { return x < 0 ? 0 : x; }),
    to_whole("floor", [](auto x) { return __builtin_floor(x); }),
    to_whole("ceil", [](auto x) { return __builtin_ceil(x); }),
    to_whole("round", [](auto x) { return __builtin_rint(x); }),

    on_floats("sqrt", [](auto x) { return square_root(x); }),
    on_floats("reciprocal", [](auto x) { return 1 / x; }),
    on_packets("exp", [](auto x) { return exp(x); }),
    on_packets("expm1", [](auto x) { return expm1(x); }),
    on_packets("log", [](auto x) { return log(x); }),
    on_packets("log1p", [](auto x) { return log1p(x); }),
    on_packets("sin", [](auto x) { return sin(x); }),
    on_packets("cos", [](auto x) { return cos(x); }),
    on_packets("tanh", [](auto x) { return tanh(x); }),
    on_packets("sigmoid", [](auto x) { return sigmoid(x); }),
    on_packets("softplus", [](auto x) { return softplus(x); }),

    on_all("equal", [](auto a, auto b) { return a == b; }),
    on_all("not_equal", [](auto a, auto b) { return a != b; }),
    on_all("less", [](auto a, auto b) { return a < b; }),
    on_all("less_equal", [](auto a, auto b) { return a <= b; }),
    on_all("greater", [](auto a, auto b) { return a > b; }),
    on_all("greater_equal", [](auto a, auto b) { return a >= b; }),
    on_all("isnan", [](auto x) { return is_nan(x); }),
    on_all("isinf", [](auto x) { return is_infinite(x); }),
    on_all("isfinite", [](auto x) { return !is_nan(x) && !is_infinite(x); }),
    on_all("logical_and", [](auto a, auto b) { return a != 0 && b != 0; }),
    on_all("logical_or", [](auto a, auto b) { return a != 0 || b != 0; }),
    on_all("logical_xor", [](auto a, auto b) { return (a != 0) != (b != 0); }),
    on_all("logical_not", [](auto x) { return x == 0; }),
    by_type("where", []<class T> { return loop<Select, T, Byte, T, T>; }),

    cast_to<float>("to_float32"),
    cast_to<double>("to_float64"),
    cast_to<std::int32_t>("to_int32"),
    cast_to<std::int64_t>("to_int64"),
    cast_to<Byte>("to_uint8"),
    on_all("to_bool", [](auto x) { return x != 0; }),
};

}  // namespace

constinit const Formulas formulas{table, std::extent_v<decltype(table)>};

}  // namespace tensact::detail::TENSACT_ISA

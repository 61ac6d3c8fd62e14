// From a run-time element type to a C++ one.
#pragma once

#include <cstdint>
#include <tensact/ops/shape.hpp>

namespace tensact::detail {

/// Calls `action.operator()<T>()` with the C++ type of `dtype`: `dispatch(dtype, [&]<class T> { ... })`.
template <class Action>
decltype(auto) dispatch(DType dtype, const Action& action) {
  switch (dtype) {
    case float32:
      return action.template operator()<float>();
    case float64:
      return action.template operator()<double>();
    case int32:
      return action.template operator()<std::int32_t>();
    case int64:
      return action.template operator()<std::int64_t>();
    case boolean:
      return action.template operator()<bool>();
    case uint8:
      break;
  }
  return action.template operator()<std::uint8_t>();
}

/// The same, for a type that is known to be float32 or float64.
template <class Action>
decltype(auto) dispatch_floating(DType dtype, const Action& action) {
  return dtype == float32 ? action.template operator()<float>() : action.template operator()<double>();
}

}  // namespace tensact::detail

// How a wait inside the library is cut short from Python.
#pragma once

#include <exception>
#include <optional>
#include <stop_token>
#include <tensact/actors/executor.hpp>

#include "conversions.hpp"

namespace tensact::python {

class Cancellation {
 public:
  explicit Cancellation(std::stop_source source) : source_(std::move(source)) {}
  /// For the main thread, with the GIL. While it lives, SIGINT requests the stop, for which the caller can't watch, as
  /// it runs kernels. The signal then reaches Python: at once if the call fails, and otherwise a moment later or with
  /// the next call, since a KeyboardInterrupt would take the place of the result.
  Cancellation();
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation() { unhook(std::uncaught_exceptions() == 0); }

  RunOptions options(std::optional<double> timeout_seconds) const;
  void request() const { source_.request_stop(); }

 private:
  void unhook(bool has_result);

  std::stop_source source_;
  bool hooked_ = false;
};

/// From True for Ctrl-C, False for nothing, or the handle of a `std::stop_source`.
template <>
struct Convert<Cancellation> {
  static Cancellation read(py::handle object) {
    if (object.ptr() == Py_True) return {};
    return Cancellation(object.ptr() == Py_False ? std::stop_source() : from_python<std::stop_source>(object));
  }
};

/// Closing it in Python stops its runs, and the last of those destroys it.
struct SharedExecutor {
  std::shared_ptr<Executor> executor;
  std::stop_source closing{};
};

}  // namespace tensact::python

// Simulated time and chance. One seed gives one sequence of events, on any platform.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "coordinator/protocol/messages.hpp"

namespace tensact::detail::simulation {

using protocol::Duration;
using protocol::Time;
using Action = std::function<void()>;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
/// Rounds up. Throws `OutOfRange` past some decades.
Duration from_seconds(double seconds);

/// The standard's distributions differ between libraries, so these are made from the engine's bits.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  template <class T>
  T between(T least, T most) {
    return least + static_cast<T>(engine_() % (static_cast<std::uint64_t>(most - least) + 1));
  }
  Duration up_to(Duration most) { return Duration(between<Duration::rep>(0, most.count())); }
  bool happens(double probability) { return static_cast<double>(engine_() >> 11) * 0x1p-53 < probability; }
  template <class List>
  auto pick(const List& list) {
    return list[between<std::size_t>(0, list.size() - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

class Timeline {
 public:
  Time now() const { return now_; }
  /// Actions that are due at one moment run in the order of these calls. Throws `OutOfRange` past some decades.
  void after(Duration delay, Action action);
  /// Runs the next action. False if there is none.
  bool advance();

 private:
  struct Event {
    Time time;
    std::uint64_t serial = 0;
    Action action;

    bool operator>(const Event& other) const { return time != other.time ? time > other.time : serial > other.serial; }
  };

  Time now_{};
  std::uint64_t serial_ = 0;
  std::vector<Event> heap_;
};

}  // namespace tensact::detail::simulation

// Runs a whole job on the real protocol machines, through faults that a seed picks, and checks the invariants.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "coordinator/protocol/messages.hpp"

namespace tensact::testing {

/// Sees each message on its way out, with its receiver's address. It may change the message, or return false to drop
/// it.
using Tamper = std::function<bool(const std::string& receiver, detail::protocol::Envelope& envelope)>;

struct Verdict {
  /// The invariant that broke, and when. Empty if none did.
  std::string violation;
  int workers = 0;
  /// How often each kind of fault and event came.
  std::map<std::string, std::int64_t> counts;
};

/// The same seed gives the same run. With `verbose`, faults and log lines go to stderr.
Verdict simulate(std::uint64_t seed, const Tamper& tamper = {}, bool verbose = false);

}  // namespace tensact::testing

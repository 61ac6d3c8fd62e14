// CURVE with one key pair for a whole job: the listener and the dialer each prove that they hold its secret half.
#pragma once

#include <string>
#include <zmq.hpp>

#include "transport/key.hpp"

namespace tensact::detail {

Key new_key();
/// Whether both halves are well formed and belong together.
bool is_valid(const Key& key);

/// Makes a socket that is about to connect use the key, and accept only a listener that has it.
void present_key(zmq::socket_t& dialer, const Key& key);

/// CURVE alone lets in any client that knows the listener's public key. This answers ZeroMQ's question about each
/// client (ZAP, RFC 27), and admits only those whose own key is the job's.
class Gatekeeper {
 public:
  /// Guards `listener`, which must not be bound yet. One to a context.
  Gatekeeper(zmq::context_t& context, zmq::socket_t& listener, const Key& key);

  /// Becomes readable when there is something to `answer`.
  int descriptor() const { return requests_.get(zmq::sockopt::fd); }
  void answer();

 private:
  zmq::socket_t requests_;
  /// In binary, as requests have it.
  std::string admitted_key_;
};

}  // namespace tensact::detail

// Where an endpoint listens.
#pragma once

#include <string>

namespace tensact::detail {

struct Address {
  /// Throws `InvalidArgument` unless `text` is "ipc://PATH" or "tcp://HOST:PORT", where the port may be `*`.
  explicit Address(const std::string& text);

  bool is_tcp() const { return path.empty(); }
  /// The address as ZeroMQ binds it: with an IPv4 number for the host. Throws `InvalidArgument` if there is none, or
  /// if it is not one that peers could dial.
  std::string resolved() const;
  /// Throws `Unavailable` if a socket file is being listened on, or is no socket. ZeroMQ would replace either.
  void require_free_path() const;

  std::string text;
  std::string path;
  std::string host;
  std::string port;
};

}  // namespace tensact::detail

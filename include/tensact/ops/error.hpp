// The exceptions that Tensact throws.
#pragma once

#include <stdexcept>

namespace tensact {

/// The base of every Tensact error. The message says where, what, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Wrong shapes, types, flags or files.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// An index outside its tensor, or the end of an input.
class OutOfRange : public Error {
 public:
  using Error::Error;
};

class DeadlineExceeded : public Error {
 public:
  using Error::Error;
};

class Cancelled : public Error {
 public:
  using Error::Error;
};

/// Memory or disk space ran out.
class ResourceExhausted : public Error {
 public:
  using Error::Error;
};

/// A task or a link is gone, or an address is taken. Trying again may work.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// Stored or received bytes are damaged.
class DataLoss : public Error {
 public:
  using Error::Error;
};

}  // namespace tensact

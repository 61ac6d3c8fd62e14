// How a command-line program answers: results on stdout, an error as one line on stderr, and an exit status.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tensact::console {

using Json = nlohmann::ordered_json;

/// One line of ASCII. Bytes that are not UTF-8 become U+FFFD, and numbers that are not finite become null.
std::string to_line(const Json& value);

/// Runs `body`, reports what it throws, and returns the exit status: 0 done, 1 failed, 2 bad usage or input
/// (`InvalidArgument`, `DataLoss`), 130 interrupted (`Cancelled`).
int exit_status_of(const std::function<void()>& body);

}  // namespace tensact::console

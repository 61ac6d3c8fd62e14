// Keys for jobs that talk over TCP.
#pragma once

#include <filesystem>

namespace tensact {

/// Writes a new random key to a file that only its owner can read. Whoever holds the file can join the job.
/// Throws `InvalidArgument` if the file exists or can't be written.
void write_new_key(const std::filesystem::path& path);

}  // namespace tensact

// What the commands of `tensact` print.
#pragma once

#include <filesystem>
#include <string>

namespace tensact::cli {

std::string status_report(const std::filesystem::path& run_dir, bool as_json);

/// Verifies and describes a checkpoint, the newest one of a run directory, or a file of arrays or word vectors.
std::string inspection_report(const std::filesystem::path& path, bool as_json, const std::string& encoding = {});

}  // namespace tensact::cli

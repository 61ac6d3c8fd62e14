#include "formats/run_directory.hpp"

#include <charconv>
#include <map>
#include <tensact/formats/checkpoint.hpp>

#include "formats/stored_checkpoint.hpp"
#include "ops/failure.hpp"

namespace tensact {
namespace {

constexpr std::string_view folder_name = "checkpoints";
constexpr std::string_view step_prefix = "step-";

}  // namespace

std::filesystem::path detail::checkpoint_directory(const std::filesystem::path& run_dir, std::int64_t step) {
  return run_dir / folder_name / fmt::format("{}{:09}", step_prefix, step);
}

std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& run_dir) {
  std::map<std::int64_t, std::filesystem::path> by_step;
  for (const std::string& name : detail::names_in(run_dir / folder_name)) {
    if (!name.starts_with(step_prefix)) continue;
    std::int64_t step = -1;
    std::from_chars(name.data() + step_prefix.size(), name.data() + name.size(), step);
    const std::filesystem::path path = detail::checkpoint_directory(run_dir, step);
    if (step >= 0 && path.filename() == name && detail::has_manifest(path)) by_step.emplace(step, path);
  }
  std::vector<std::filesystem::path> paths;
  paths.reserve(by_step.size());
  for (const auto& [step, path] : by_step) paths.push_back(path);
  return paths;
}

}  // namespace tensact

// The vectors workload: a text file in the style of fastText's, loaded from the page cache.
#include <fmt/core.h>

#include <fstream>
#include <random>
#include <tensact/formats/tables.hpp>
#include <tensact/ops/error.hpp>

#include "cli/bench/scratch.hpp"
#include "workloads.hpp"

namespace tensact::bench {
namespace {

/// Each number is uniform in (-1, 1), with five decimals.
void write_text(const std::filesystem::path& path, std::int64_t rows, int width) {
  std::mt19937 random(0);
  std::uniform_int_distribution<int> steps(-99'999, 99'999);
  std::ofstream file(path);
  file << rows << ' ' << width << '\n';
  for (std::int64_t row = 0; row < rows; ++row) {
    std::string line = fmt::format("word{}", row);
    for (int i = 0; i < width; ++i) {
      const int step = steps(random);
      fmt::format_to(std::back_inserter(line), " {}0.{:05}", step < 0 ? "-" : "", std::abs(step));
    }
    file << line << '\n';
  }
  if (!file.flush()) throw ResourceExhausted("can't write " + path.string() + "; is the disk full?");
}

}  // namespace

Result vectors(const Flags& flags) {
  const Scratch scratch;
  const std::filesystem::path path = scratch.path() / "vectors.txt";
  write_text(path, flags.vectors, flags.width);
  Result result = as_rate(step_time([&] { read_word_vectors(path); }, flags.seconds),
                          static_cast<double>(flags.vectors), "words/s");
  result.extra["file_mb"] = static_cast<double>(std::filesystem::file_size(path)) / 1e6;
  return result;
}

}  // namespace tensact::bench

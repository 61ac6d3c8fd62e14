// `tensact export` and `tensact predict`, and `tensact inspect` of a model directory.
#pragma once

#include <filesystem>
#include <string>
#include <tensact/deploy/predictor.hpp>
#include <tensact/formats/checkpoint.hpp>

namespace tensact::cli {

struct PredictFlags {
  std::string model_dir;
  std::string data;
  PredictOptions options;
  ExecutorOptions executor;
};

/// Both print their results on stdout, and their notes on stderr.
void export_from(const std::filesystem::path& source, const std::filesystem::path& model_dir,
                 const ExportOptions& options);
void predict(const PredictFlags& flags);

std::string model_report(const std::filesystem::path& model_dir, bool as_json);

}  // namespace tensact::cli

// The inputs of a model with a vocabulary, from a file of texts.
#pragma once

#include <filesystem>
#include <memory>

#include "deploy/row_source.hpp"

namespace tensact::detail {

bool reads_text(const ModelInfo& model);

/// A row for each row below any header, also for an empty one, so that the predictions line up with the file. Labels
/// in it are given as labels, never as words. `model` must outlive the source.
std::unique_ptr<RowSource> open_text_rows(const std::filesystem::path& data, const ModelInfo& model,
                                          const ReadOptions& options);

}  // namespace tensact::detail

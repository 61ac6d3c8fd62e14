// Labelled text whose labels are classes, though they look like quantities or like missing values.
#pragma once

#include <filesystem>
#include <optional>
#include <tensact/formats/mapping.hpp>
#include <tensact/formats/text.hpp>

namespace tensact {

/// As in text.hpp, under `--objective`.
LabelledLines read_labelled_lines(const std::filesystem::path& path, const std::optional<Vocabulary>& vocabulary,
                                  const LinesOptions& options, Objective objective);

}  // namespace tensact

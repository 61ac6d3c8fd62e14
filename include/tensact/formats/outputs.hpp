// Tensact replaces a file only if it wrote that file itself, for the same purpose.
#pragma once

#include <filesystem>
#include <string_view>

namespace tensact {

/// A kind of file, and how to tell one. Those whose content could be anybody's have no `beginning`, and are known by
/// `mark_output` alone.
struct OutputKind {
  /// For messages, and for the mark.
  std::string_view name;
  /// What each such file starts with, and what else it has in its first MiB.
  std::string_view beginning;
  std::string_view sign;
};

inline constexpr OutputKind word_vectors_output{"word vectors"};

/// Whether Tensact wrote the file as one of that kind.
bool is_output(const std::filesystem::path& path, const OutputKind& kind);
/// Throws `InvalidArgument` if writing to the path would destroy anything but an output of that kind. An empty file, a
/// pipe and a device have nothing to lose.
void require_replaceable(const std::filesystem::path& path, const OutputKind& kind);
/// For a file that has just been written. The mark is an extended attribute, and holds until the file is changed. A
/// file system without those keeps no mark, so there the file is never replaced.
void mark_output(const std::filesystem::path& path, const OutputKind& kind);

}  // namespace tensact

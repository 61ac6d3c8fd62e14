// IDX, the format of MNIST and its relatives. A file may be gzipped, whatever its name.
#pragma once

#include <cstdint>
#include <filesystem>
#include <tensact/ops/tensor.hpp>

namespace tensact {

struct IdxHeader {
  /// Signed bytes and 16-bit integers are read as int32.
  DType dtype = uint8;
  Shape shape;
};

/// Whether the content starts as that of an IDX file does.
bool is_idx_file(const std::filesystem::path& path);

/// Reads only the start of the file.
IdxHeader read_idx_header(const std::filesystem::path& path);

/// The whole array. A file of another kind is an `InvalidArgument`, and a cut or damaged one a `DataLoss`.
Tensor read_idx(const std::filesystem::path& path);

/// The CRC-32 of the uncompressed file. A gzipped file states it, so that is not inflated, nor verified.
std::uint32_t idx_checksum(const std::filesystem::path& path);

}  // namespace tensact

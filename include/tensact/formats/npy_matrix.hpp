// Ops that read and write parts of a matrix in a .npy file, so that nobody has to hold all of it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <tensact/ops/graph.hpp>

namespace tensact {

/// `rows` x `columns` elements, of which the first is at (`row`, `column`).
struct MatrixRegion {
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// A handle to a file with a matrix of numbers: copies refer to the same one. Its ops are placed like any others, and
/// each opens the file on its own task, so all tasks must see it under one path.
class NpyMatrix {
 public:
  /// Reads only the header. A file of another kind is an `InvalidArgument`, and a cut one a `DataLoss`. Reads fail
  /// with that too if the file changes later.
  static NpyMatrix open(const std::filesystem::path& path);
  /// A matrix of zeros. Its disk space is reserved at once, or else that is `ResourceExhausted`. It gets its name at
  /// `commit`; without that, it goes with the last handle.
  static NpyMatrix create(const std::filesystem::path& path, DType dtype, const Shape& shape);

  DType dtype() const;
  const Shape& shape() const;

  /// Reads in each run, once `dependencies` are done.
  Value read(Graph& graph, const MatrixRegion& region, const Values& dependencies = {}, SourceLine line = {}) const;
  /// An effect that sets the disk to work on a later `read`, and does not wait for it.
  Value prefetch(Graph& graph, const MatrixRegion& region, const Values& dependencies = {}, SourceLine line = {}) const;
  /// An effect that stores `block` with its first element at (`row`, `column`). For a matrix from `create`.
  Value write(const Value& block, std::int64_t row, std::int64_t column, SourceLine line = {}) const;

  /// Makes a matrix from `create` durable, and lets it replace whatever had its name. Its ops fail from then on.
  void commit();

 private:
  struct Impl;
  explicit NpyMatrix(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

}  // namespace tensact

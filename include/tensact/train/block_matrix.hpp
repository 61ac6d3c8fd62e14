// Matrices that are too large for one task, and their products.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <tensact/formats/npy_matrix.hpp>
#include <tensact/ops/graph.hpp>
#include <vector>

namespace tensact {

namespace detail {
struct BlockGrid;
}

struct BlockOptions {
  /// The rows and columns of a block. The last ones of each row and column of blocks take what is left.
  std::int64_t block = 1024;
  /// Names such as "worker:0", among which the blocks are dealt. With none, the usual rules of placement apply.
  std::vector<std::string> tasks;
};

/// A matrix as a grid of at most 65,536 blocks, each of which may be on another task. It is part of a graph, as a
/// `Value` is, and copies refer to the same blocks.
class BlockMatrix {
 public:
  /// From rows of blocks, which are values or variables of one shard. They stay where they are. Their sizes must be
  /// known and line up, but need not be equal.
  static BlockMatrix from_blocks(const std::vector<Values>& blocks, SourceLine line = {});
  /// Cuts up a matrix that some task does hold whole, under the current device scope.
  static BlockMatrix from_value(const Value& x, const BlockOptions& options = {}, SourceLine line = {});
  /// Makes a variable "NAME/ROW/COLUMN" for each block.
  static BlockMatrix variable(Graph& graph, const std::string& name, DType dtype, const Shape& shape,
                              const Initializer& initializer, const BlockOptions& options = {}, SourceLine line = {});
  /// A matrix in a .npy file. A product reads each block on the task that needs it, when it does, so `options.tasks`
  /// is only for the other uses.
  static BlockMatrix from_npy(Graph& graph, const std::filesystem::path& path, const BlockOptions& options = {},
                              SourceLine line = {});

  DType dtype() const;
  Shape shape() const;

  /// By rows. For a file or a transpose, each call makes new ops.
  std::vector<Values> blocks(SourceLine line = {}) const;
  /// The matrix of `function(block)`, whose ops are placed beside each block.
  BlockMatrix map(const std::function<Value(const Value&)>& function, SourceLine line = {}) const;
  /// All of it as one value, for a matrix that is small enough.
  Value to_value(SourceLine line = {}) const;
  /// An effect in which each task writes its own blocks to a file from `NpyMatrix::create`, of this type and shape.
  Value write(const NpyMatrix& file, SourceLine line = {}) const;

 private:
  friend struct detail::BlockGrid;
  explicit BlockMatrix(std::shared_ptr<const detail::BlockGrid> grid) : grid_(std::move(grid)) {}

  std::shared_ptr<const detail::BlockGrid> grid_;
};

/// Moves nothing: a block is turned when it is used.
BlockMatrix transpose(const BlockMatrix& x);

/// The product, with the rows of blocks of `a` and the columns of `b`, dealt among `tasks`. The inner cuts of the two
/// need not agree. Each task works through the inner dimension in order, and is sent the blocks of one step while it
/// multiplies those of the step before; so the values don't depend on the tasks. A gradient keeps the blocks that a
/// task was sent until it has used them. It takes at most 262,144 products of blocks.
BlockMatrix matmul(const BlockMatrix& a, const BlockMatrix& b, const std::vector<std::string>& tasks = {},
                   SourceLine line = {});

struct FileProductOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  /// Processes to start. With 0, this one does the work.
  int workers = 0;
  /// For each of them. With 0, the cores are divided among them.
  int threads = 0;
  /// The resident memory that each task stays under, this program's own data apart. At least 72 MiB.
  std::int64_t memory_bytes = std::int64_t{512} << 20;
  /// A block has at most this squared many elements. With 0, it is chosen to suit the memory and the matrices.
  std::int64_t block = 0;
  /// Ends the product with `Cancelled`.
  std::stop_token stop;
  /// Gets the share that is done, up to 1. It is called from other threads, one at a time.
  std::function<void(double)> on_progress;
};

struct FileProduct {
  Spec result;
  /// The size of the dimension that was summed over.
  std::int64_t inner = 0;
  /// What `FileProductOptions::block` came to.
  std::int64_t block = 0;
  /// The peak resident memory of "client", which is this process, and of each worker.
  std::map<std::string, std::int64_t> peak_bytes;
};

/// Multiplies the matrices of two .npy files, of any size, into a third. That appears whole or not at all, and must
/// not be one of the others. The values depend on the block size, but not on the workers or threads.
FileProduct matmul_files(const std::filesystem::path& a, const std::filesystem::path& b,
                         const std::filesystem::path& output, const FileProductOptions& options = {});

}  // namespace tensact

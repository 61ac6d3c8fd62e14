// Goto and van de Geijn's scheme, for row-major matrices. A block of `b` is packed into panels and stays in the L2
// cache. A strip of a few rows of `a` stays in L1 while it meets each panel, and their tile of `c` stays in registers.
#include "ops/linalg/gemm_loops.hpp"

#include "ops/linalg/vector.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): per-ISA code can't use std::array.
namespace tensact::detail::TENSACT_ISA {
namespace {

using namespace simd;
using Index = std::int64_t;

// The sums of a tile take 24 of AVX-512's 32 registers, and 12 of the 16 that the others have.
constexpr int tile_rows = vector_bytes == 64 ? 8 : 6;
constexpr int tile_vectors = vector_bytes == 64 ? 3 : 2;
template <class T>
constexpr Index tile_columns = tile_vectors * lanes<T>;

/// How many terms of a sum are added up in registers, at most, before they join `c`.
constexpr Index max_depth = 256;
constexpr Index cache_line_bytes = 64;

constexpr Index lesser(Index x, Index y) { return x < y ? x : y; }
constexpr Index divide_up(Index x, Index y) { return (x + y - 1) / y; }

/// The size of the fewest, nearly equal parts of `total` that are multiples of `unit` and at most `limit`.
constexpr Index part_size(Index total, Index limit, Index unit) {
  const Index units = divide_up(total, unit);
  return divide_up(units, divide_up(units, limit / unit)) * unit;
}

/// Fetches part of a factor into the L2 cache, a few lines at a time, while other work hides the wait.
class Lookahead {
 public:
  Lookahead() = default;
  template <class T>
  Lookahead(const Factor<T>& factor, Index rows, Index columns, Index steps)
      : run_(reinterpret_cast<const char*>(factor.data)),
        stride_bytes_(factor.stride * Index{sizeof(T)}),
        run_bytes_((factor.transposed ? rows : columns) * Index{sizeof(T)}),
        runs_(factor.transposed ? columns : rows),
        lines_per_step_(lesser(divide_up(runs_ * divide_up(run_bytes_, cache_line_bytes), steps), max_lines_per_step)) {
  }

  void step() {
    for (Index line = 0; line < lines_per_step_ && runs_ > 0; ++line) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += cache_line_bytes;
      if (offset_ < run_bytes_) continue;
      offset_ = 0;
      if (--runs_ > 0) run_ += stride_bytes_;
    }
  }

 private:
  /// More would wait for each other.
  static constexpr Index max_lines_per_step = 24;

  const char* run_ = nullptr;
  Index stride_bytes_ = 0;
  Index run_bytes_ = 0;
  Index runs_ = 0;
  Index lines_per_step_ = 0;
  Index offset_ = 0;
};

// Packing. A panel of `b` is [depth, tile_columns], with zeros past the last column. A strip of `a` is
// [depth, tile_rows].

/// Packs what the vector loops leave: the rows from `first_row` on, of one panel.
template <class T>
void pack_panel_edge(const Factor<T>& b, Index first_row, Index depth, Index columns, T* panel) {
  for (Index p = first_row; p < depth; ++p) {
    T* row = panel + p * tile_columns<T>;
    for (int v = 0; v < tile_vectors; ++v) store(row + v * lanes<T>, Vector<T>{});
    for (Index j = 0; j < columns; ++j) row[j] = *b.from(p, j).data;
  }
}

template <class T>
void pack_panels(Factor<T> b, Index depth, Index columns, T* panels) {
  const Index whole = columns - columns % tile_columns<T>;
  // A few rows at a time, so that both the reads and the writes are runs.
  constexpr Index rows_at_once = 8;
  for (Index first = 0; first < depth; first += rows_at_once) {
    for (Index j = 0; j < whole; j += tile_columns<T>) {
      for (Index p = first; p < lesser(first + rows_at_once, depth); ++p) {
        __builtin_memcpy(panels + j * depth + p * tile_columns<T>, b.data + p * b.stride + j,
                         sizeof(T[tile_columns<T>]));
      }
    }
  }
  if (whole < columns) pack_panel_edge(b.from(0, whole), 0, depth, columns - whole, panels + whole * depth);
}

/// Transposes `count` runs of one vector each, and zeros after them, into a square of a panel.
template <class T>
[[gnu::always_inline]] inline void pack_square(const T* runs, Index stride, Index count, T* square) {
  Vector<T> rows[lanes<T>];
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) rows[i] = i < count ? load(runs + i * stride) : Vector<T>{};
  transpose<T>(rows);
#pragma GCC unroll 16
  for (int i = 0; i < lanes<T>; ++i) store(square + i * tile_columns<T>, rows[i]);
}

template <class T>
void pack_transposed_panels(Factor<T> b, Index depth, Index columns, T* panels) {
  const Index whole = depth - depth % lanes<T>;
  for (Index j = 0; j < columns; j += tile_columns<T>) {
    T* panel = panels + j * depth;
    const Index width = lesser(tile_columns<T>, columns - j);
    for (Index p = 0; p < whole; p += lanes<T>) {
      for (Index i = 0; i < width; i += lanes<T>) {
        pack_square(b.data + (j + i) * b.stride + p, b.stride, width - i, panel + p * tile_columns<T> + i);
      }
    }
    pack_panel_edge(b.from(0, j), whole, depth, width, panel);
  }
}

template <class T>
void pack_transposed_strips(Factor<T> a, Index rows, Index depth, T* strips) {
  const Index whole = rows - rows % tile_rows;
  for (Index p = 0; p < depth; ++p) {
    const T* run = a.data + p * a.stride;
    T* to = strips + p * tile_rows;
#pragma GCC unroll 4
    for (Index i = 0; i < whole; i += tile_rows) __builtin_memcpy(to + i * depth, run + i, sizeof(T[tile_rows]));
    for (Index i = whole; i < rows; ++i) to[whole * depth + i - whole] = run[i];
  }
}

/// One strip times one panel. Either may be packed or in place.
template <class T>
struct Tile {
  Index rows;
  Index columns;
  Index depth;
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  bool accumulate;
};

/// Stores a vector that reaches past the last column.
template <class T>
[[gnu::noinline]] void finish_lanes(Vector<T> sums, Index count, bool accumulate, T* c) {
  for (Index j = 0; j < count; ++j) c[j] = accumulate ? c[j] + sums[j] : sums[j];
}

template <class T, int Rows, int Vectors>
[[gnu::always_inline]] inline void finish_tile(const Tile<T> tile, const Vector<T> (&sums)[Rows][Vectors]) {
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      T* c = tile.c + i * tile.c_stride + v * lanes<T>;
      if (v == Vectors - 1 && tile.columns < Vectors * lanes<T>) [[unlikely]] {
        finish_lanes(sums[i][v], tile.columns - v * lanes<T>, tile.accumulate, c);
      } else {
        store(c, tile.accumulate ? load(c) + sums[i][v] : sums[i][v]);
      }
    }
  }
}

template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_in_registers(const Tile<T>& tile) {
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    const T* c = tile.c + i * tile.c_stride;
    for (Index j = 0; j < Vectors * lanes<T>; j += cache_line_bytes / sizeof(T)) __builtin_prefetch(c + j, 1);
  }
  Vector<T> sums[Rows][Vectors] = {};
  const T* a = tile.a;
  const T* b = tile.b;
#pragma GCC unroll 4
  for (Index p = tile.depth; p > 0; --p, a += tile.a_depth_stride, b += tile.b_stride) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Vector<T> x = splat(a[i * tile.a_row_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] = multiply_add(x, load(b + v * lanes<T>), sums[i][v]);
    }
  }
  finish_tile<T, Rows, Vectors>(tile, sums);
}

/// Picks the smallest register tile that covers `tile`.
template <class T, int Rows = tile_rows, int Vectors = tile_vectors>
void multiply_tile(const Tile<T>& tile) {
  if constexpr (Rows > 1) {
    if (tile.rows < Rows) return multiply_tile<T, Rows - 1, Vectors>(tile);
  }
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * lanes<T>) return multiply_tile<T, Rows, Vectors - 1>(tile);
  }
  multiply_in_registers<T, Rows, Vectors>(tile);
}

/// A product whose `b` fits in the scratch memory, and whose sums are done in registers.
template <class T>
class Block {
 public:
  Block(const Product<T>& product, void* scratch)
      : product_(product),
        strips_(static_cast<T*>(scratch)),
        panels_(strips_ + packed_a_bytes / sizeof(T)),
        // A panel that is used once is not worth a copy, unless vectors can't be loaded from it.
        columns_in_place_(product.m <= tile_rows && !product.b.transposed ? product.n - product.n % tile_columns<T>
                                                                          : 0) {}

  /// Meanwhile it fetches `next_b`.
  void multiply(Lookahead next_b) {
    const auto pack = product_.b.transposed ? pack_transposed_panels<T> : pack_panels<T>;
    pack(product_.b.from(0, columns_in_place_), product_.k, product_.n - columns_in_place_, panels_);
    next_b_ = next_b;
    const Index group = product_.a.transposed ? rows_per_packing : tile_rows;
    for (Index row = 0; row < product_.m; row += group) {
      const Index rows = lesser(group, product_.m - row);
      const Index next_rows = lesser(group, product_.m - row - rows);
      const Index tiles = group / tile_rows * divide_up(product_.n, tile_columns<T>);
      next_a_ = next_rows > 0 ? Lookahead(product_.a.from(row + rows, 0), next_rows, product_.k, tiles) : Lookahead();
      multiply_rows(row, rows);
    }
  }

 private:
  /// Whole strips and whole cache lines of a transposed `a`.
  static constexpr Index rows_per_packing = 3 * cache_line_bytes / sizeof(T);
  static_assert(rows_per_packing % tile_rows == 0 && rows_per_packing * max_depth * sizeof(T) <= packed_a_bytes);

  void multiply_rows(Index first, Index rows) {
    const Factor<T> a = product_.a.from(first, 0);
    if (a.transposed) pack_transposed_strips(a, rows, product_.k, strips_);
    for (Index i = 0; i < rows; i += tile_rows) {
      multiply_strip({
          .rows = lesser(tile_rows, rows - i),
          .depth = product_.k,
          .a = a.transposed ? strips_ + i * product_.k : a.from(i, 0).data,
          .a_row_stride = a.transposed ? 1 : a.stride,
          .a_depth_stride = a.transposed ? tile_rows : 1,
          .c = product_.c + (first + i) * product_.c_stride,
          .c_stride = product_.c_stride,
          .accumulate = product_.accumulate,
      });
    }
  }

  void multiply_strip(Tile<T> tile) {
    for (Index j = 0; j < product_.n; j += tile_columns<T>) {
      const bool in_place = j < columns_in_place_;
      tile.columns = lesser(tile_columns<T>, product_.n - j);
      tile.b = in_place ? product_.b.data + j : panels_ + (j - columns_in_place_) * product_.k;
      tile.b_stride = in_place ? product_.b.stride : tile_columns<T>;
      next_a_.step();
      next_b_.step();
      multiply_tile(tile);
      tile.c += tile.columns;
    }
  }

  Product<T> product_;
  T* strips_;
  T* panels_;
  Index columns_in_place_;
  Lookahead next_a_;
  Lookahead next_b_;
};

template <class T>
void multiply(const Product<T>& whole, void* scratch) {
  const Index depth = part_size(whole.k, max_depth, 16);
  const Index width = part_size(whole.n, Index{packed_b_bytes / sizeof(T)} / depth, tile_columns<T>);
  const auto block_at = [&](Index p, Index j) {
    return Product<T>{
        .m = whole.m,
        .n = lesser(width, whole.n - j),
        .k = lesser(depth, whole.k - p),
        .a = whole.a.from(0, p),
        .b = whole.b.from(p, j),
        .c = whole.c + j,
        .c_stride = whole.c_stride,
        .accumulate = whole.accumulate || p > 0,
    };
  };
  for (Index j = 0; j < whole.n; j += width) {
    for (Index p = 0; p < whole.k; p += depth) {
      const Product<T> block = block_at(p, j);
      Lookahead next_b;
      if (p + depth < whole.k || j + width < whole.n) {
        const Product<T> next = p + depth < whole.k ? block_at(p + depth, j) : block_at(0, j + width);
        next_b = {next.b, next.k, next.n, divide_up(block.m, tile_rows) * divide_up(block.n, tile_columns<T>)};
      }
      Block<T>(block, scratch).multiply(next_b);
    }
  }
}

}  // namespace

constinit const GemmLoops gemm_loops{
    .float32 = {multiply<float>, tile_rows, tile_columns<float>},
    .float64 = {multiply<double>, tile_rows, tile_columns<double>},
};

}  // namespace tensact::detail::TENSACT_ISA
// NOLINTEND(modernize-avoid-c-arrays)

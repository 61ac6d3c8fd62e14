#include "actors/shard_array.hpp"

#include <algorithm>

#include "ops/array/ranges.hpp"

namespace tensact::detail {

Tensor& ShardArray::dense() {
  if (list_.size() == 0) return dense_;
  if (!dense_.is_unique()) dense_ = dense_.copy();
  std::byte* const rows = dense_.mutable_bytes().data();
  for (std::int64_t i = 0; i < list_.size(); ++i) std::copy_n(list_.row(i), row_bytes_, rows + offset_of(list_.id(i)));
  set_list(RowList(table_));
  return dense_;
}

void ShardArray::set_dense(Tensor rows) {
  dense_ = std::move(rows);
  if (list_.size() > 0) set_list(RowList(table_));
}

void ShardArray::set_list(RowList rows) {
  IdIndex index(rows.size());
  for (std::int64_t i = 0; i < rows.size(); ++i) index.insert(rows.id(i));
  diverted_bytes_ += list_.copied_bytes();
  index_ = std::move(index);
  list_ = std::move(rows);
}

Tensor ShardArray::gather(std::span<const std::int64_t> ids, const Parallel& parallel) const {
  Tensor rows(table_.dtype, with_rows(table_, std::ssize(ids)).shape);
  std::byte* const to = rows.mutable_bytes().data();
  const std::byte* const dense = is_dense() ? dense_.bytes().data() : nullptr;
  const auto copy = [&](std::int64_t begin, std::int64_t end) {
    for (auto i = static_cast<std::size_t>(begin); std::cmp_less(i, end); ++i) {
      const std::int64_t listed = list_.size() == 0 ? IdIndex::absent : index_.find(ids[i]);
      if (listed != IdIndex::absent || is_dense()) {
        std::copy_n(listed != IdIndex::absent ? list_.row(listed) : dense + offset_of(ids[i]), row_bytes_,
                    to + i * row_bytes_);
      } else {
        std::copy_n(initial_(ids[i]).bytes().data(), row_bytes_, to + i * row_bytes_);
      }
    }
  };
  for_ranges(parallel, std::ssize(ids), with_rows(table_, 1).shape.elements(), copy);
  return rows;
}

std::byte* ShardArray::listed_row(std::int64_t id) {
  if (const std::int64_t listed = index_.find(id); listed != IdIndex::absent) return list_.mutable_row(listed);
  // The row gets its present value first, so that the array stays whole if memory runs out for a later one.
  const Tensor initial = is_dense() ? Tensor() : initial_(id);
  std::byte* const row = list_.append(id);
  std::copy_n(is_dense() ? dense_.bytes().data() + offset_of(id) : initial.bytes().data(), row_bytes_, row);
  index_.insert(id);
  if (is_dense()) diverted_bytes_ += row_bytes_;
  return row;
}

void ShardArray::scatter(std::span<const std::int64_t> ids, const Tensor& rows, bool snapshot_held,
                         const Parallel& parallel) {
  std::vector<std::byte*> targets(ids.size());
  if (is_dense() && (dense_.is_unique() || !snapshot_held)) {
    if (!dense_.is_unique()) dense_ = dense_.copy();
    std::byte* const first = dense().mutable_bytes().data();
    std::ranges::transform(ids, targets.begin(), [&](std::int64_t id) { return first + offset_of(id); });
  } else {
    std::ranges::transform(ids, targets.begin(), [&](std::int64_t id) { return listed_row(id); });
  }
  const std::byte* const from = rows.bytes().data();
  const auto copy = [&](std::int64_t begin, std::int64_t end) {
    for (auto i = static_cast<std::size_t>(begin); std::cmp_less(i, end); ++i) {
      std::copy_n(from + i * row_bytes_, row_bytes_, targets[i]);
    }
  };
  for_ranges(parallel, std::ssize(ids), with_rows(table_, 1).shape.elements(), copy);
}

}  // namespace tensact::detail

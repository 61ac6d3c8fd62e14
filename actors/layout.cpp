#include "actors/layout.hpp"

#include <algorithm>

namespace tensact::detail {
namespace {

/// A smaller shard costs more in messages than it saves in balance.
constexpr std::int64_t smallest_automatic_shard_bytes = 64 << 10;

}  // namespace

std::map<std::string, std::vector<ShardSpec>> Layout::follow(const GraphStore& graph) {
  std::set<std::int64_t> changed;
  const std::int32_t size = graph.size();
  for (std::int32_t id = nodes_seen_; id < size; ++id) {
    const Node& node = graph.node(id);
    if (node.op != &variable_op && node.op != &update_op) continue;
    const std::int64_t variable = node.attributes.integer("variable");
    if (variable == std::ssize(variables_)) {
      variables_.push_back({&node, place(node), {}});
      changed.insert(variable);
    }
    if (node.op != &update_op) continue;
    SlotList& slots = variables_[static_cast<std::size_t>(variable)].slots;
    for (const auto& slot : slots_of(*node.attributes.get<ProgramPtr>("rule"))) {
      if (std::ranges::count(slots, slot.first, &SlotList::value_type::first) != 0) continue;
      slots.push_back(slot);
      changed.insert(variable);
    }
  }
  nodes_seen_ = size;

  std::map<std::string, std::vector<ShardSpec>> news;
  for (const std::int64_t variable : changed) {
    const Placed& placed = at(variable);
    const Tensor* initial = std::get_if<Tensor>(placed.node->attributes.find("initial"));
    for (const Piece& piece : placed.pieces) {
      ShardSpec shard{{variable, piece.first_row}, piece.rows, placed.node->attributes, placed.slots};
      if (initial != nullptr && placed.pieces.size() > 1)
        shard.variable.set("initial", initial->rows(piece.first_row, piece.rows));
      news[piece.task].push_back(std::move(shard));
    }
  }
  return news;
}

std::vector<Layout::Piece> Layout::place(const Node& variable) {
  const Spec& spec = variable.outputs[0];
  const std::int64_t rows = row_count(spec.shape);
  const std::int64_t row_bytes = with_rows(spec, 1).shape.elements() * static_cast<std::int64_t>(size_of(spec.dtype));
  const std::vector<std::string> candidates =
      variable.device.empty() ? topology_.holders : std::vector{variable.device};

  std::int64_t count = variable.attributes.integer("shards");
  if (count == 0)
    count = std::min<std::int64_t>(std::ssize(candidates), rows * row_bytes / smallest_automatic_shard_bytes);
  count = std::max<std::int64_t>(1, std::min(count, rows));

  std::vector<std::string> by_load = candidates;
  std::ranges::stable_sort(by_load, {}, [this](const std::string& task) { return bytes_held_[task]; });
  std::vector<Piece> pieces;
  for (std::int64_t i = 0, first = 0; i < count; ++i) {
    const Piece& piece = pieces.emplace_back(by_load[static_cast<std::size_t>(i) % by_load.size()], first,
                                             rows / count + (i < rows % count ? 1 : 0));
    bytes_held_[piece.task] += piece.rows * row_bytes;
    tasks_in_use_.insert(piece.task);
    first += piece.rows;
  }
  return pieces;
}

std::vector<std::string> Layout::tasks_in_use() const {
  if (tasks_in_use_.empty()) return {topology_.holders[0]};
  return {tasks_in_use_.begin(), tasks_in_use_.end()};
}

}  // namespace tensact::detail

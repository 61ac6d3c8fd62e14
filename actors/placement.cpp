#include "actors/placement.hpp"

#include <algorithm>

#include "actors/state_kernels.hpp"
#include "ops/array/rows.hpp"
#include "ops/passes/passes.hpp"

namespace tensact::detail {
namespace {

class Placer {
 public:
  Placer(const Layout& layout, const Topology& topology) : layout_(layout), topology_(topology) {}

  Program place(const Program& program) {
    std::vector<std::int32_t> renumbered;
    const auto renumber = [&](std::int32_t& id) { id = renumbered[static_cast<std::size_t>(id)]; };
    for (Node node : program.nodes) {
      for (Port& input : node.inputs) renumber(input.node);
      std::ranges::for_each(node.controls, renumber);
      if (node.device.empty() || node.op == &constant_op) node.device = topology_.tasks[0].name;
      for (Port& input : node.inputs) input.node = whole_variable_on(node.device, input.node);
      renumbered.push_back(expand(std::move(node)));
    }
    placed_.parameters = program.parameters;
    placed_.results = program.results;
    std::ranges::for_each(placed_.parameters, renumber);
    for (Port& result : placed_.results) renumber(result.node);
    order_reads_before_writes();
    return copied_concat_ ? prune(std::move(placed_)) : std::move(placed_);
  }

 private:
  struct Accesses {
    std::vector<std::int32_t> reads;
    std::vector<std::int32_t> writes;
  };

  Node& at(std::int32_t id) { return placed_.nodes[static_cast<std::size_t>(id)]; }

  std::int32_t append(Node node) {
    try {
      topology_.task(node.device);
    } catch (const Error&) {
      Failure::current().at(node.op->name).at(node.place).raise();
    }
    placed_.nodes.push_back(std::move(node));
    return static_cast<std::int32_t>(placed_.nodes.size()) - 1;
  }

  /// Returns the node that stands for `node` from here on.
  std::int32_t expand(Node node) {
    if (node.op == &variable_op) return expand_read(node);
    if (is_write(node.op)) return expand_write(node);
    if (node.op == &save_op) return expand_save(node);
    if (node.op == &restore_op) return expand_restore(std::move(node));
    if (node.op == &commit_checkpoint_op) {
      Node save = node;
      save.outputs = save_op.shape({}, {});
      node.inputs.push_back({expand_save(save), 0});
    }
    return append(std::move(node));
  }

  std::int32_t expand_save(const Node& node) {
    const std::vector<std::int32_t> saves = on_each_holder(node, save_op);
    for (const std::int32_t save : saves) whole_task_accesses_[at(save).device].reads.push_back(save);
    return concatenate(node, saves);
  }

  std::int32_t expand_restore(Node node) {
    node.attributes.set("restore", std::ssize(placed_.nodes));
    node.controls = on_each_holder(node, read_checkpoint_op);
    node.inputs.clear();
    std::vector<std::int32_t> loads = on_each_holder(node, load_checkpoint_op);
    for (const std::int32_t load : loads) whole_task_accesses_[at(load).device].writes.push_back(load);
    return join(node, std::move(loads));
  }

  std::int32_t expand_read(const Node& node) {
    const std::int64_t variable = node.attributes.integer("variable");
    std::vector<std::int32_t> reads;
    for (const Layout::Piece& piece : layout_.pieces(variable)) {
      reads.push_back(append({.op = node.op,
                              .controls = node.controls,
                              .attributes = {{"variable", variable}, {"first_row", piece.first_row}},
                              .outputs = {with_rows(node.outputs[0], piece.rows)},
                              .place = node.place,
                              .device = piece.task}));
      accesses_[{variable, piece.first_row}].reads.push_back(reads.back());
    }
    const std::int32_t whole = concatenate(node, reads);
    if (reads.size() > 1) whole_variables_[whole][node.device] = whole;
    return whole;
  }

  /// Each task that uses a sharded variable joins the shards itself, so that they come straight to it. Any other node
  /// stays where it is.
  std::int32_t whole_variable_on(const std::string& task, std::int32_t id) {
    const auto copies = whole_variables_.find(id);
    if (copies == whole_variables_.end()) return id;
    if (!copies->second.contains(task)) {
      Node& copy = placed_.nodes.emplace_back(at(id));
      copy.device = task;
      copies->second[task] = static_cast<std::int32_t>(placed_.nodes.size()) - 1;
      copied_concat_ = true;
    }
    return copies->second[task];
  }

  std::int32_t expand_write(const Node& node) {
    const std::int64_t variable = node.attributes.integer("variable");
    const std::vector<Layout::Piece>& pieces = layout_.pieces(variable);
    const Port whole = node.inputs[0];
    std::vector<std::int32_t> writes;
    for (const Layout::Piece& piece : pieces) {
      Node write = node;
      write.device = piece.task;
      write.attributes.set("first_row", piece.first_row);
      if (pieces.size() > 1) {
        write.inputs[0] = {append({.op = &rows_op,
                                   .inputs = {whole},
                                   .attributes = {{"first", piece.first_row}, {"count", piece.rows}},
                                   .outputs = {with_rows(placed_.spec(whole), piece.rows)},
                                   .place = node.place,
                                   .device = at(whole.node).device}),
                           0};
      }
      writes.push_back(append(std::move(write)));
      accesses_[{variable, piece.first_row}].writes.push_back(writes.back());
    }
    return join(node, std::move(writes));
  }

  std::vector<std::int32_t> on_each_holder(Node node, const Op& op) {
    std::vector<std::int32_t> copies;
    node.op = &op;
    for (const std::string& task : layout_.tasks_in_use()) {
      node.device = task;
      copies.push_back(append(node));
    }
    return copies;
  }

  std::int32_t concatenate(const Node& whole, const std::vector<std::int32_t>& parts) {
    if (parts.size() == 1) return parts[0];
    Node node{.op = &concat_op,
              .attributes = {{"axis", std::int64_t{0}}},
              .outputs = whole.outputs,
              .place = whole.place,
              .device = whole.device};
    for (const std::int32_t part : parts) node.inputs.push_back({part, 0});
    return append(std::move(node));
  }

  std::int32_t join(const Node& whole, std::vector<std::int32_t> parts) {
    return append({.op = &group_op,
                   .controls = std::move(parts),
                   .outputs = whole.outputs,
                   .place = whole.place,
                   .device = whole.device});
  }

  /// A save counts as a read of every shard on its task, and a restore as a write.
  void order_reads_before_writes() {
    for (const auto& [shard, own] : accesses_) {
      const Accesses& shared = whole_task_accesses_[at(own.reads.empty() ? own.writes[0] : own.reads[0]).device];
      order(own.reads, own.writes);
      order(own.reads, shared.writes);
      order(shared.reads, own.writes);
    }
    for (const auto& [task, shared] : whole_task_accesses_) order(shared.reads, shared.writes);
    if (out_of_order_) sort_topologically();
  }

  /// Each write waits for each read, but for those that `after` has put behind it.
  void order(const std::vector<std::int32_t>& reads, const std::vector<std::int32_t>& writes) {
    if (writes.empty()) return;
    for (const std::int32_t read : reads) {
      const std::vector<bool> before = sources_of(at(read)).empty() ? std::vector<bool>() : ancestors_of(read);
      for (const std::int32_t write : writes) {
        if (!before.empty() && before[static_cast<std::size_t>(write)]) continue;
        at(write).controls.push_back(read);
        out_of_order_ = out_of_order_ || read > write;
      }
    }
  }

  static std::vector<std::int32_t> sources_of(const Node& node) {
    std::vector<std::int32_t> sources = node.controls;
    for (const Port input : node.inputs) sources.push_back(input.node);
    return sources;
  }

  std::vector<bool> ancestors_of(std::int32_t id) {
    std::vector<bool> seen(placed_.nodes.size());
    for (std::vector open{id}; !open.empty();) {
      const Node& node = at(open.back());
      open.pop_back();
      for (const std::int32_t source : sources_of(node)) {
        if (!seen[static_cast<std::size_t>(source)]) open.push_back(source);
        seen[static_cast<std::size_t>(source)] = true;
      }
    }
    return seen;
  }

  void sort_topologically() {
    constexpr std::int32_t unplaced = -1;
    std::vector<std::int32_t> position(placed_.nodes.size(), unplaced);
    const auto moved = [&](std::int32_t id) -> std::int32_t& { return position[static_cast<std::size_t>(id)]; };
    std::vector<Node> sorted;
    for (std::int32_t root = 0; root < std::ssize(position); ++root) {
      for (std::vector open{root}; !open.empty();) {
        const std::int32_t id = open.back();
        if (moved(id) == unplaced) {
          std::ranges::copy_if(sources_of(at(id)), std::back_inserter(open),
                               [&](std::int32_t s) { return moved(s) == unplaced; });
          if (open.back() != id) continue;
          moved(id) = static_cast<std::int32_t>(sorted.size());
          Node& node = sorted.emplace_back(std::move(at(id)));
          for (Port& input : node.inputs) input.node = moved(input.node);
          for (std::int32_t& control : node.controls) control = moved(control);
        }
        open.pop_back();
      }
    }
    placed_.nodes = std::move(sorted);
    for (std::int32_t& parameter : placed_.parameters) parameter = moved(parameter);
    for (Port& result : placed_.results) result.node = moved(result.node);
  }

  const Layout& layout_;
  const Topology& topology_;
  Program placed_;
  std::map<ShardId, Accesses> accesses_;
  std::map<std::string, Accesses> whole_task_accesses_;
  /// For each node that joins the shards of a variable, its copies by task.
  std::map<std::int32_t, std::map<std::string, std::int32_t>> whole_variables_;
  bool copied_concat_ = false;
  bool out_of_order_ = false;
};

}  // namespace

Program place(const Program& program, const Layout& layout, const Topology& topology) {
  return Placer(layout, topology).place(program);
}

}  // namespace tensact::detail

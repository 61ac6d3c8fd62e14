// The rows of one variable that one actor owns, with their optimizer slots.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "formats/checkpoint.hpp"
#include "ops/routine.hpp"
#include "ops/state.hpp"

namespace tensact::detail {

struct ShardId {
  /// The variable's position among those of its graph.
  std::int64_t variable = 0;
  std::int64_t first_row = 0;

  friend auto operator<=>(const ShardId&, const ShardId&) = default;
  auto fields() { return std::tie(variable, first_row); }
};

struct ShardSpec {
  ShardId id;
  std::int64_t rows = 0;
  /// The attributes of the variable's node. An "initial" tensor holds this shard's rows only.
  Attributes variable;
  /// The slots of every optimizer that the graph applies to the variable.
  SlotList slots;

  const std::string& name() const { return variable.get<std::string>("name"); }
  Spec whole() const { return {variable.dtype("dtype"), variable.shape("shape")}; }
  auto fields() { return std::tie(id, rows, variable, slots); }
};

/// One write op, with what each contribution to a step gave it. A plain run is a step with one contribution.
struct Write {
  enum class Kind : std::uint8_t { assign, add, update };

  Kind kind = Kind::assign;
  std::int64_t serial = 0;
  /// For an update.
  ProgramPtr rule;
  /// If numerics are checked, the write's source line.
  std::string checked_at;
  /// In batch order.
  std::vector<Tensor> values;
  /// Each contribution's share of the step's examples.
  std::vector<double> weights;
};

class Shard {
 public:
  Shard(ShardSpec spec, const Parallel& parallel) : spec_(std::move(spec)), context_{parallel} {}

  const Tensor& read();
  /// Assignments and additions take effect one by one. An update runs its rule once, on the weighted sum.
  void write(Write write);

  void expect_slots(SlotList slots) { spec_.slots = std::move(slots); }
  /// Handles to everything that the shard holds. Later writes leave what they refer to alone.
  ShardState snapshot();
  /// Slots that `state` lacks start anew.
  void load(ShardState state);

 private:
  void carry_out(Write& write);
  void update(Write& write);
  Tensor& slot(const std::string& name, double initial);
  Routine& routine_for(const Write& write);

  ShardSpec spec_;
  KernelContext context_;
  Tensor value_;
  std::map<std::string, Tensor> slots_;
  std::int64_t updates_ = 0;
  bool initialized_ = false;
  /// By the write's serial and the number of contributions.
  std::map<std::pair<std::int64_t, std::size_t>, Routine> routines_;
};

}  // namespace tensact::detail

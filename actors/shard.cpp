#include "actors/shard.hpp"

#include <tensact/ops/math.hpp>

#include "ops/failure.hpp"
#include "ops/float_mode.hpp"
#include "ops/graph_store.hpp"
#include "ops/numerics.hpp"
#include "ops/passes/passes.hpp"

namespace tensact::detail {
namespace {

/// State that nobody else holds is moved, so that it is updated in place. Shared state stays with the shard as well,
/// and so outlives a failure to allocate its successor.
Tensor lend(Tensor& state) { return state.is_unique() ? std::move(state) : state; }

/// Whoever fed a tensor may fill it again, so one that is shared can't become state.
Tensor own(Tensor value) { return value.is_unique() ? std::move(value) : value.copy(); }

Program program_of(const Values& arguments, const Value& result) {
  std::vector<Port> ports;
  for (const Value& argument : arguments) ports.push_back(GraphStore::port_of(argument));
  return extract_program(GraphStore::of(result), ports, std::array{GraphStore::port_of(result)});
}

Program addition(const Spec& spec) {
  Graph graph;
  const Values terms{graph.placeholder("value", spec.dtype, spec.shape),
                     graph.placeholder("term", spec.dtype, spec.shape)};
  return program_of(terms, terms[0] + terms[1]);
}

/// Maps (gradient, weight, gradient, weight, ...) to the weighted sum, which is taken in that order, so that it doesn't
/// depend on who arrived first.
Program weighted_sum(const Spec& spec, std::size_t terms) {
  Graph graph;
  Values arguments;
  Value sum;
  for (std::size_t i = 0; i < terms; ++i) {
    const Value gradient = arguments.emplace_back(graph.placeholder("gradient", spec.dtype, spec.shape));
    const Value weight = arguments.emplace_back(graph.placeholder("weight", spec.dtype, {}));
    const Value term = terms == 1 ? gradient : gradient * weight;
    sum = i == 0 ? term : sum + term;
  }
  return program_of(arguments, sum);
}

/// Appends `rule` to `program`, whose result takes the place of the rule's gradient. Fusion then makes the sum and the
/// update one pass over memory.
Program followed_by(Program program, const Program& rule) {
  const auto offset = static_cast<std::int32_t>(program.nodes.size());
  const Port gradient = program.results[0];
  const auto moved = [&](Port port) {
    return port.node == rule.parameters[rule_gradient] ? gradient : Port{port.node + offset, port.index};
  };
  for (Node node : rule.nodes) {
    for (Port& input : node.inputs) input = moved(input);
    for (std::int32_t& control : node.controls) control += offset;
    program.nodes.push_back(std::move(node));
  }
  for (const std::int32_t parameter : rule.parameters) program.parameters.push_back(parameter + offset);
  program.results.clear();
  for (const Port result : rule.results) program.results.push_back(moved(result));
  return program;
}

}  // namespace

const Tensor& Shard::read() {
  if (!initialized_) {
    const Attribute* given = spec_.variable.find("initial");
    value_ = given != nullptr ? std::get<Tensor>(*given)
                              : draw_initial_rows(spec_.variable, spec_.id.first_row, spec_.rows, context_.parallel);
    spec_.variable.set("initial", Tensor());
    initialized_ = true;
  }
  if (!value_.has_value()) fail<DataLoss>("'{}' was lost in a failed update; assign or restore it", spec_.name());
  return value_;
}

void Shard::write(Write write) {
  const Numerics sources = write.checked_at.empty() ? Numerics::finite : numerics_of(write.values);
  carry_out(write);
  if (write.checked_at.empty()) return;
  try {
    require_no_worse({&value_, 1}, sources);
  } catch (const Error&) {
    Failure::current().at(fmt::format("{}: the write to '{}'", write.checked_at, spec_.name())).raise();
  }
}

void Shard::carry_out(Write& write) {
  const Spec expected = with_rows(spec_.whole(), spec_.rows);
  for (const Tensor& value : write.values) {
    if (spec_of(value) != expected) {
      fail("'{}' needs {}, not {}", spec_.name(), to_string(expected), to_string(spec_of(value)));
    }
  }
  if (write.kind == Write::Kind::assign) {
    value_ = own(std::move(write.values.back()));
    initialized_ = true;
    return;
  }
  read();
  if (write.kind == Write::Kind::update) {
    update(write);
    return;
  }
  for (Tensor& term : write.values) {
    std::vector<Tensor> arguments;
    arguments.push_back(lend(value_));
    arguments.push_back(std::move(term));
    value_ = std::move(routine_for(write)(std::move(arguments), context_)[0]);
  }
}

void Shard::update(Write& write) {
  Routine& routine = routine_for(write);
  const SlotList slots = slots_of(*write.rule);
  for (const auto& [name, initial] : slots) slot(name, initial);
  std::vector<Tensor> arguments;
  for (std::size_t i = 0; i < write.values.size(); ++i) {
    arguments.push_back(std::move(write.values[i]));
    arguments.push_back(Tensor::full(value_.dtype(), {}, write.weights[i]));
  }
  arguments.push_back(lend(value_));
  arguments.emplace_back();  // The rule's own gradient parameter, which the sum has replaced.
  arguments.push_back(Tensor::scalar(static_cast<double>(updates_ + 1)));
  for (const auto& [name, initial] : slots) arguments.push_back(lend(slots_[name]));

  // The moments of a weight that gets no gradient decay into subnormal numbers, which many CPUs are slow on.
  const FloatModeScope flushing(current_float_mode() | flush_subnormals);
  std::vector<Tensor> next = routine(std::move(arguments), context_);
  value_ = own(std::move(next[0]));
  for (std::size_t i = 0; i < slots.size(); ++i) slots_[slots[i].first] = own(std::move(next[i + 1]));
  ++updates_;
}

Tensor& Shard::slot(const std::string& name, double initial) {
  Tensor& slot = slots_[name];
  if (!slot.has_value()) slot = Tensor::full(value_.dtype(), value_.shape(), initial);
  return slot;
}

Routine& Shard::routine_for(const Write& write) {
  const bool update = write.kind == Write::Kind::update;
  const std::pair key{write.serial, update ? write.values.size() : 1};
  if (const auto known = routines_.find(key); known != routines_.end()) return known->second;
  const Spec spec = with_rows(spec_.whole(), unknown);
  Program program = update ? followed_by(weighted_sum(spec, write.values.size()), *write.rule) : addition(spec);
  return routines_.emplace(key, std::make_shared<const Program>(optimize(std::move(program)))).first->second;
}

ShardState Shard::snapshot() {
  read();
  for (const auto& [name, initial] : spec_.slots) slot(name, initial);
  return {spec_.name(), spec_.whole(), spec_.id.first_row, updates_, value_, slots_};
}

void Shard::load(ShardState state) {
  value_ = std::move(state.value);
  slots_ = std::move(state.slots);
  updates_ = state.updates;
  initialized_ = true;
}

}  // namespace tensact::detail

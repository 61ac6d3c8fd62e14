// A conditional in a plan: each input passes a switch, and each result a merge. The branch that is not taken gets no
// message at all.
#include "ops/control/emitter.hpp"

namespace tensact::detail::lowering {
namespace {

class Conditional : Construct {
 public:
  Conditional(Emitter& out, const Node& node, std::vector<Source> inputs, Frame& outer)
      : Construct(out, node, std::move(inputs), outer),
        predicate_(out.message(outer, inputs_[0](node.device), node, node.controls)) {}

  Lowered lower() {
    std::vector<Source> switches;
    switches.reserve(inputs_.size());
    for (const Source& input : inputs_) switches.push_back(switched(input));
    const Source salt = outer_.salt ? switched(outer_.salt) : nullptr;
    const std::vector<Port> no = branch("else", 0, switches, salt);
    const std::vector<Port> yes = branch("then", 1, switches, salt);

    const Program& then_region = *node_.attributes.get<ProgramPtr>("then");
    Lowered lowered;
    for (std::size_t i = 0; i < yes.size(); ++i) {
      const bool output = i < node_.outputs.size();
      const Port merged = out_.put(make(merge_op, {no[i], yes[i]}, {output ? node_.outputs[i] : effect_spec},
                                        output ? device_of(then_region, i) : node_.device));
      if (output) lowered.outputs.push_back(merged);
      awaited_.push_back(merged.node);
    }
    lowered.end = out_.put(join(awaited_)).node;
    return lowered;
  }

 private:
  /// Gives a constant as it is, and for anything else a switch.
  Source switched(const Source& input) {
    return per_device([this, input](const std::string& device) {
      const Port value = input(device);
      return out_.is_constant(value) ? value : Port{awaited_.emplace_back(add_switch(value, predicate_, device)), 0};
    });
  }

  /// The branch's results, and last a signal that it is done.
  std::vector<Port> branch(const char* name, std::int32_t side, const std::vector<Source>& switches,
                           const Source& salt) {
    const auto on_side = [this, side](const Source& source) -> Source {
      return [this, side, source](const std::string& device) {
        const Port port = source(device);
        return out_.is_constant(port) ? port : Port{port.node, side};
      };
    };
    Frame frame{.depth = outer_.depth, .salt = salt ? on_side(salt) : nullptr};
    frame.pivot = per_device([this, side](const std::string& device) {
      const std::int32_t fork = awaited_.emplace_back(add_switch(predicate_, predicate_, device));
      return out_.put(make(identity_op, {{fork, side}}, {out_.spec(predicate_)}, device));
    });
    std::vector<Source> arguments;
    std::ranges::transform(std::span(switches).subspan(1), std::back_inserter(arguments), on_side);
    std::vector<Port> results;
    for (const Source& result : out_.emit(*node_.attributes.get<ProgramPtr>(name), arguments, frame)) {
      results.push_back(out_.message(frame, result(node_.device), node_));
    }
    results.push_back(out_.add(frame, join(out_.work_of(frame, results))));
    return results;
  }

  Port predicate_;
  std::vector<std::int32_t> awaited_;
};

}  // namespace

Lowered lower_cond(Emitter& out, const Node& node, std::vector<Source> inputs, Frame& outer) {
  return Conditional(out, node, std::move(inputs), outer).lower();
}

}  // namespace tensact::detail::lowering

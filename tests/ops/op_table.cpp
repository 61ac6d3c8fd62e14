#include "tests/ops/op_table.hpp"

#include <cmath>
#include <iomanip>
#include <set>
#include <tensact/ops/array.hpp>
#include <tensact/ops/gradients.hpp>
#include <tensact/ops/math.hpp>

#include "ops/passes/passes.hpp"
#include "tests/ops/run.hpp"
#include "tests/support/checks.hpp"

namespace tensact::testing {
namespace {

using detail::Program;
using detail::spec_of;
using Tensors = std::vector<Tensor>;

/// One of the ways in which a row is run.
struct Variant {
  DType real = float64;
  bool unknown_sizes = false;
  bool optimized = false;

  Tensor convert(const Tensor& tensor) const {
    const bool retyped = tensor.has_value() && tensor.dtype() == float64 && real != float64;
    return retyped ? typed(real, tensor.shape(), numbers_of(tensor)) : tensor;
  }
  std::string name() const {
    return to_string(real) + (unknown_sizes ? ", unknown sizes" : "") + (optimized ? ", optimized" : "");
  }
};

std::vector<Variant> variants_of(const OpCase& row) {
  std::vector<Variant> variants;
  for (const DType real : {float64, float32}) {
    for (const bool unknown_sizes : {false, true}) {
      if ((real == float32 && row.options.keep_types) || (unknown_sizes && row.options.keep_shapes)) continue;
      variants.push_back({real, unknown_sizes, false});
      variants.push_back({real, unknown_sizes, true});
    }
  }
  return variants;
}

/// A row's graph, and the tensors to feed it.
struct Trial {
  Trial(const OpCase& row, const Variant& variant) : optimized(variant.optimized) {
    for (const Tensor& input : row.inputs) {
      const Tensor& feed = feeds.emplace_back(variant.convert(input));
      Shape shape;
      for (const std::int64_t size : feed.shape()) shape.push_back(variant.unknown_sizes ? unknown : size);
      inputs.push_back(graph.placeholder("x" + std::to_string(inputs.size()), feed.dtype(), shape));
    }
    outputs = row.build(inputs);
  }

  Program program(const Values& results) const {
    return optimized ? optimize(program_of(inputs, results)) : program_of(inputs, results);
  }

  /// Runs twice. First the feeds are shared, and must stay as they are. Then kernels may overwrite copies of them, and
  /// run their pieces in another order, which must not change a bit.
  Tensors compute(const Values& results) const {
    Tensors copies;
    for (const Tensor& feed : feeds) copies.push_back(feed.copy());
    const Program code = program(results);
    Tensors tensors = run(code, feeds);
    BOOST_CHECK_MESSAGE(std::ranges::equal(feeds, copies, same_bits), "a kernel changed a shared input");
    const Tensors again = run(code, std::move(copies), Backwards());
    BOOST_CHECK_MESSAGE(std::ranges::equal(tensors, again, same_bits),
                        "the results depend on threads, or on who holds the inputs");
    return tensors;
  }

  /// The sum of `term(y)` over the floating ones of `values`, or an empty value if there is none.
  static Value total(const Values& values, const std::function<Value(const Value&, std::size_t)>& term) {
    Value result;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!values[i].has_value() || !is_floating(values[i].dtype())) continue;
      const Value part = cast(sum(term(values[i], i)), float64);
      result = result.has_value() ? result + part : part;
    }
    return result;
  }

  /// A loss in which each element of `values`, which have the shapes of `like`, has a weight of its own.
  Value weighted(const Values& values, const Tensors& like) {
    return total(values, [&](const Value& value, std::size_t i) {
      return value * cast(graph.constant(noise(like.at(i).shape(), 100 + i, 0.5, 1.5)), value.dtype());
    });
  }

  Values gradients_of(const Value& loss) const {
    return loss.has_value() ? gradients(loss, inputs) : Values(inputs.size());
  }

  /// The losses whose gradients the row wants checked.
  Values losses(const OpCase& row) {
    if (!row.options.gradients.empty()) return {total(outputs, [](const Value& y, std::size_t) { return y; })};
    if (row.options.differences == Differences::none) return {};
    const Value first = weighted(outputs, row.outputs);
    if (!first.has_value()) return {};
    if (row.options.differences == Differences::first) return {first};
    // The square makes the upstream gradient depend on the inputs, so even a linear op's rule is differentiated.
    const Value second = weighted(gradients_of(first * first), row.inputs);
    return second.has_value() ? Values{first, second} : Values{first};
  }

  bool optimized;
  Graph graph;
  Tensors feeds;
  Values inputs;
  Values outputs;
};

void check_close(const Tensor& actual, const Tensor& expected, double tolerance, const std::string& what) {
  if (spec_of(actual) != spec_of(expected)) {
    BOOST_ERROR(what << " is " << to_string(spec_of(actual)) << ", not " << to_string(spec_of(expected)));
    return;
  }
  const std::vector<double> got = numbers_of(actual);
  const std::vector<double> wanted = numbers_of(expected);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool near = is_floating(actual.dtype()) && std::isfinite(wanted[i]) &&
                      std::abs(got[i] - wanted[i]) <= tolerance * std::max(1.0, std::abs(wanted[i]));
    if (near || got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    BOOST_ERROR(std::setprecision(17) << what << ", element " << i << ", is " << got[i] << ", not " << wanted[i]);
    return;
  }
  BOOST_CHECK_MESSAGE(is_floating(actual.dtype()) || same_bits(actual, expected), what << " differs in its bits");
}

/// Computes `values`, and checks them and what the graph inferred about them.
void check_values(const Trial& trial, const Variant& variant, const Values& values, const Tensors& expected,
                  const OpOptions& options, double slack, const std::string& what) {
  BOOST_REQUIRE_EQUAL(values.size(), expected.size());
  const Tensors actual = trial.compute(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string name = values.size() > 1 ? what + " " + std::to_string(i) : what;
    const Shape& inferred = values[i].shape();
    const bool fits = inferred == actual[i].shape() || ((variant.unknown_sizes || options.sized_by_values) &&
                                                        detail::compatible(inferred, actual[i].shape()));
    BOOST_CHECK_MESSAGE(fits && values[i].dtype() == actual[i].dtype(),
                        name << " was inferred as " << to_string(Spec{values[i].dtype(), inferred}));
    const bool single = variant.real == float32 || actual[i].dtype() == float32;
    check_close(actual[i], variant.convert(expected[i]), slack * (single ? 1e-5 : 1e-12), name);
  }
}

/// For each of the row's losses, its gradient with respect to each float64 input, by central differences.
std::vector<Tensors> differences_of(const OpCase& row) {
  constexpr double step = 1e-6;
  Trial trial(row, {});
  std::vector<Tensors> slopes;
  for (const Value& loss : trial.losses(row)) {
    detail::Routine routine(std::make_shared<const Program>(trial.program({loss})));
    Tensors& of_loss = slopes.emplace_back(row.inputs.size());
    for (std::size_t i = 0; i < row.inputs.size(); ++i) {
      if (row.inputs[i].dtype() != float64) continue;
      const auto moved = [&](std::size_t element, double distance) {
        Tensors feeds = row.inputs;
        feeds[i] = feeds[i].copy();
        feeds[i].mutable_values<double>()[element] += distance;
        return routine(std::move(feeds), {Parallel()})[0].item();
      };
      of_loss[i] = Tensor(float64, row.inputs[i].shape());
      const std::span slope = of_loss[i].mutable_values<double>();
      for (std::size_t k = 0; k < slope.size(); ++k) slope[k] = (moved(k, step) - moved(k, -step)) / (2 * step);
    }
  }
  return slopes;
}

void check_gradients(Trial& trial, const OpCase& row, const Variant& variant, const std::vector<Tensors>& expected) {
  const bool exact = !row.options.gradients.empty();
  const double rough_slack = variant.real == float64 ? 1e6 : 20;
  const Values losses = trial.losses(row);
  for (std::size_t order = 0; order < losses.size(); ++order) {
    const Values found = trial.gradients_of(losses[order]);
    for (std::size_t i = 0; i < found.size(); ++i) {
      const std::string what = (order == 0 ? "the gradient of input " : "the second gradient of ") + std::to_string(i);
      const Tensor& wanted = expected.at(order).at(i);
      if (wanted.has_value()) {
        const Value gradient = found[i].has_value() ? found[i] : zeros_like(trial.inputs[i]);
        check_values(trial, variant, {gradient}, {wanted}, row.options, row.options.slack * (exact ? 1 : rough_slack),
                     what);
      } else if (exact) {
        BOOST_CHECK_MESSAGE(!found[i].has_value(), what << " should be empty");
      }
    }
  }
}

void check_row(const OpCase& row) {
  const bool fails = !row.options.error.empty();
  std::vector<Tensors> slopes{row.options.gradients};
  if (!fails && row.options.gradients.empty()) slopes = differences_of(row);
  for (const Variant& variant : variants_of(row)) {
    BOOST_TEST_INFO_SCOPE(variant.name());
    if (fails) {
      const auto attempt = [&] {
        const Trial trial(row, variant);
        trial.compute(trial.outputs);
      };
      check_error<Error>(attempt, {row.options.error, ".cpp:"});
    } else {
      Trial trial(row, variant);
      check_values(trial, variant, trial.outputs, row.outputs, row.options, row.options.slack, "output");
      check_gradients(trial, row, variant, slopes);
    }
  }
}

void check_rows(const OpCases& rows) {
  for (const OpCase& row : rows) {
    BOOST_TEST_INFO_SCOPE(row.name);
    try {
      check_row(row);
    } catch (const Error& error) {
      BOOST_ERROR(error.what());
    }
  }
}

/// Adds the ops that the row runs, forwards or backwards.
void note_ops(const OpCase& row, std::set<const Op*>& seen) {
  for (const Variant& variant : variants_of(row)) {
    Trial trial(row, variant);
    Values results = trial.outputs;
    for (const Value& loss : trial.losses(row)) {
      std::ranges::copy_if(trial.gradients_of(loss), std::back_inserter(results), &Value::has_value);
    }
    for (const detail::Node& node : trial.program(results).nodes) seen.insert(node.op);
  }
}

std::vector<OpCases (*)()>& tables() {
  static std::vector<OpCases (*)()> all;
  return all;
}

}  // namespace

OpTable::OpTable(const char* name, OpCases (*rows)()) noexcept {
  tables().push_back(rows);
  boost::unit_test::framework::master_test_suite().add(
      boost::unit_test::make_test_case([rows] { check_rows(rows()); }, name, __FILE__, __LINE__));
}

BOOST_AUTO_TEST_CASE(every_op_is_in_the_table) {
  std::set<const Op*> seen;
  for (const auto& rows : tables()) {
    for (const OpCase& row : rows()) {
      if (row.options.error.empty()) note_ops(row, seen);
    }
  }
  for (const Op* op : detail::all_ops()) {
    if (op->purity == Purity::stateful || (op->cpu == nullptr && op->compile == nullptr)) continue;
    BOOST_CHECK_MESSAGE(seen.contains(op), "no row of the table runs op '" << op->name << "'");
  }
}

}  // namespace tensact::testing

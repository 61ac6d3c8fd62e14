#include <algorithm>
#include <tensact/ops/array.hpp>
#include <tensact/ops/graph.hpp>
#include <tensact/ops/linalg.hpp>
#include <tensact/ops/math.hpp>
#include <tensact/train/initializers.hpp>
#include <tensact/train/layers.hpp>

#include "train/refuse.hpp"

namespace tensact {

using detail::refuse_at;

Value dense(const Value& x, std::int64_t units, const std::string& name, const DenseOptions& options, SourceLine line) {
  if (!x.has_value()) refuse_at(line, "dense: the input has no value");
  if (units < 1) refuse_at(line, "dense: needs at least one unit, but got {}", units);
  if (!is_floating(x.dtype())) refuse_at(line, "dense: needs a floating-point input, but got {}", to_string(x.dtype()));
  if (x.shape().rank() == 0 || x.shape()[-1] == unknown) {
    refuse_at(line, "dense: the size of the input's last axis must be known, but its shape is {}",
              to_string(x.shape()));
  }
  Graph graph = x.graph();
  const Shape shape{x.shape()[-1], units};
  const Initializer initializer = options.initializer.value_or(glorot_uniform(shape));
  Value product = matmul(x, graph.variable(name + "/kernel", x.dtype(), shape, initializer, {}, line), line);
  if (!options.bias) return product;
  return add(product, graph.variable(name + "/bias", x.dtype(), {units}, Initializer::constant(0), {}, line), line);
}

Value accuracy(const Value& logits, const Value& labels, SourceLine line) {
  const Value predicted = argmax(logits, -1, false, line);
  const Value expected = cast(labels, int64, line);
  if (labels.dtype() == boolean || is_floating(labels.dtype())) {
    refuse_at(line, "accuracy: labels are integer class ids, but got {}", to_string(labels.dtype()));
  }
  // Left to broadcasting, a column of labels would be compared with every row's prediction.
  const auto may_match = [](std::int64_t a, std::int64_t b) { return a == b || a == unknown || b == unknown; };
  if (!std::ranges::equal(predicted.shape(), labels.shape(), may_match)) {
    refuse_at(line, "accuracy: logits of shape {} need labels of shape {}, but got {}", to_string(logits.shape()),
              to_string(predicted.shape()), to_string(labels.shape()));
  }
  return mean(cast(equal(predicted, expected, line), float32, line), {}, false, line);
}

}  // namespace tensact

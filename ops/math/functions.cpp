// Functions of floating-point values, and their gradients. Their formulas are in loops.cpp.
#include <tensact/ops/math.hpp>

#include "ops/math/elementwise.hpp"

namespace tensact {

using detail::add_elementwise;
using detail::elementwise_op;

static const Op sqrt_op =
    elementwise_op<"sqrt", 1>([](const Backward& b) { return Values{b.upstream() / (2 * b.output())}; });
Value sqrt(const Value& x, SourceLine line) { return add_elementwise(sqrt_op, {x}, line); }

static const Op reciprocal_op =
    elementwise_op<"reciprocal", 1>([](const Backward& b) { return Values{-b.upstream() * square(b.output())}; });
Value reciprocal(const Value& x, SourceLine line) { return add_elementwise(reciprocal_op, {x}, line); }

static const Op exp_op = elementwise_op<"exp", 1>([](const Backward& b) { return Values{b.upstream() * b.output()}; });
Value exp(const Value& x, SourceLine line) { return add_elementwise(exp_op, {x}, line); }

static const Op expm1_op =
    elementwise_op<"expm1", 1>([](const Backward& b) { return Values{b.upstream() * exp(b.input(0))}; });
Value expm1(const Value& x, SourceLine line) { return add_elementwise(expm1_op, {x}, line); }

static const Op log_op = elementwise_op<"log", 1>([](const Backward& b) { return Values{b.upstream() / b.input(0)}; });
Value log(const Value& x, SourceLine line) { return add_elementwise(log_op, {x}, line); }

static const Op log1p_op =
    elementwise_op<"log1p", 1>([](const Backward& b) { return Values{b.upstream() / (1 + b.input(0))}; });
Value log1p(const Value& x, SourceLine line) { return add_elementwise(log1p_op, {x}, line); }

static const Op sin_op =
    elementwise_op<"sin", 1>([](const Backward& b) { return Values{b.upstream() * cos(b.input(0))}; });
Value sin(const Value& x, SourceLine line) { return add_elementwise(sin_op, {x}, line); }

static const Op cos_op =
    elementwise_op<"cos", 1>([](const Backward& b) { return Values{-b.upstream() * sin(b.input(0))}; });
Value cos(const Value& x, SourceLine line) { return add_elementwise(cos_op, {x}, line); }

static const Op tanh_op =
    elementwise_op<"tanh", 1>([](const Backward& b) { return Values{b.upstream() * (1 - square(b.output()))}; });
Value tanh(const Value& x, SourceLine line) { return add_elementwise(tanh_op, {x}, line); }

static const Op sigmoid_op = elementwise_op<"sigmoid", 1>(
    [](const Backward& b) { return Values{b.upstream() * b.output() * (1 - b.output())}; });
Value sigmoid(const Value& x, SourceLine line) { return add_elementwise(sigmoid_op, {x}, line); }

static const Op softplus_op =
    elementwise_op<"softplus", 1>([](const Backward& b) { return Values{b.upstream() * sigmoid(b.input(0))}; });
Value softplus(const Value& x, SourceLine line) { return add_elementwise(softplus_op, {x}, line); }

}  // namespace tensact

"""Reductions, products, random tensors, and ops that rearrange elements. Names, arguments and values are NumPy's."""

import builtins
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import ShapeLike, as_dtype, int64
from ._graph import Graph
from ._native import call
from ._value import Operand, Value, as_operand, as_values, beside, build, build_many, first_value

__all__ = [
    "all", "any", "argmax", "argmin", "broadcast_to", "concat", "expand_dims", "histogram", "matmul", "max", "mean",
    "min", "ones_like", "pad", "prod", "random_integers", "random_normal", "random_normal_like", "random_uniform",
    "random_uniform_like", "reshape", "shape_of", "slice", "split", "squeeze", "stack", "sum", "take", "transpose",
    "zeros_like",
]  # fmt: skip

Axes: TypeAlias = int | Sequence[int] | None


def sum(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """The sum, pairwise and in an order that depends on the shape alone. Of integers or bools, it is int64."""
    return build("sum", x, axis, keepdims)


def prod(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """The product. Of integers or bools, it is int64."""
    return build("prod", x, axis, keepdims)


def mean(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Of integers or bools, it is float64. The mean of nothing is NaN."""
    return build("mean", x, axis, keepdims)


def max(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """The greatest. NaN wins, and ties share the gradient equally."""
    return build("max", x, axis, keepdims)


def min(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """The least. NaN wins, and ties share the gradient equally."""
    return build("min", x, axis, keepdims)


def any(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Whether some element is other than zero."""
    return build("any", x, axis, keepdims)


def all(x: Value, axis: Axes = None, keepdims: bool = False) -> Value:
    """Whether no element is zero."""
    return build("all", x, axis, keepdims)


def argmax(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The int64 position of the first NaN, or else of the first greatest. Without an axis, `x` is flattened."""
    return build("argmax", x, axis, keepdims)


def argmin(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The int64 position of the first NaN, or else of the first least. Without an axis, `x` is flattened."""
    return build("argmin", x, axis, keepdims)


def matmul(a: Operand, b: Operand) -> Value:
    """a @ b: [..., m, k] x [..., k, n] gives [..., m, n]. A vector is a row on the left and a column on the right.

    The product of uint8 is int64.
    """
    return build("matmul", *as_values("matmul", [a, b]))


def reshape(x: Value, shape: ShapeLike) -> Value:
    """One size may be -1 or None: it takes what is left."""
    return build("reshape", x, shape)


def expand_dims(x: Value, axis: int | Sequence[int]) -> Value:
    """Inserts dimensions of size 1, at these positions of the result."""
    return build("expand_dims", x, axis)


def squeeze(x: Value, axis: Axes = None) -> Value:
    """Removes dimensions of size 1. Without an axis it removes them all, and every size must be known."""
    return build("squeeze", x, axis)


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Axis i of the result is `axes[i]` of `x`. Without axes, their order is reversed."""
    return build("transpose", x, axes)


def broadcast_to(x: Value, shape: ShapeLike) -> Value:
    """Repeats `x` along new axes and those of size 1."""
    return build("broadcast_to", x, shape)


def slice(x: Value, slices: Sequence[builtins.slice]) -> Value:
    """The same as `x[tuple(slices)]`."""
    return build("slice", x, slices)


def pad(x: Value, pad_width: ArrayLike, constant_values: Operand = 0) -> Value:
    """Adds elements along each axis: a number of them, (before, after), or such a pair for each axis."""
    widths = np.atleast_2d(pad_width)
    pairs = (np.repeat(widths, 2, axis=1) if widths.shape[1] == 1 else widths).tolist()
    return build("pad", x, pairs, as_operand("pad", constant_values, first_value("pad", [x])))


def take(x: Operand, indices: Operand, axis: int | None = None) -> Value:
    """The entries at `indices` along an axis; without one, `x` is flattened. A negative index is `OutOfRange` too."""
    return build("take", beside("take", x, indices), beside("take", indices, x, int64), axis)


def concat(values: Iterable[Operand], axis: int = 0) -> Value:
    """Joins values along an axis that they have."""
    return build("concat", as_values("concat", values), axis)


def stack(values: Iterable[Operand], axis: int = 0) -> Value:
    """Joins values of one shape along a new axis."""
    return build("stack", as_values("stack", values), axis)


def split(x: Value, parts: int | Iterable[Any], axis: int = 0) -> list[Value]:
    """Cuts `x` into so many equal parts, or before each index of a list."""
    return build_many("split_at" if isinstance(parts, Iterable) else "split", x, parts, axis)


def zeros_like(x: Value) -> Value:
    """With the type of `x`, and the shape that it has when the graph runs."""
    return build("zeros_like", x)


def ones_like(x: Value) -> Value:
    """With the type of `x`, and the shape that it has when the graph runs."""
    return build("ones_like", x)


def shape_of(x: Value) -> Value:
    """The sizes that `x` has when the graph runs, as an int64 vector."""
    return build("shape_of", x)


def histogram(x: Value, bins: int, low: float, high: float) -> Value:
    """How many elements fall into each of `bins` equal parts of [low, high], as int64."""
    return build("histogram", x, bins, low, high)


def random_uniform(graph: Graph, dtype: DTypeLike, shape: ShapeLike, low: float = 0, high: float = 1) -> Value:
    """Numbers in [low, high), drawn anew in each run. They depend on the graph's seed, never on threads or tasks."""
    return Value(call("random_uniform", graph, as_dtype("random_uniform", dtype), shape, low, high), graph)


def random_normal(graph: Graph, dtype: DTypeLike, shape: ShapeLike, mean: float = 0, deviation: float = 1) -> Value:
    """Normally distributed numbers, drawn anew in each run."""
    return Value(call("random_normal", graph, as_dtype("random_normal", dtype), shape, mean, deviation), graph)


def random_integers(graph: Graph, shape: ShapeLike, low: int, high: int) -> Value:
    """int64 numbers in [low, high), drawn anew in each run."""
    return Value(call("random_integers", graph, shape, low, high), graph)


def random_uniform_like(x: Value, low: float = 0, high: float = 1) -> Value:
    """`random_uniform`, with the type of `x` and the shape that it has when the graph runs."""
    return build("random_uniform_like", x, low, high)


def random_normal_like(x: Value, mean: float = 0, deviation: float = 1) -> Value:
    """`random_normal`, with the type of `x` and the shape that it has when the graph runs."""
    return build("random_normal_like", x, mean, deviation)

"""Symbolic values, and how an op is added to their graph."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import DType, Shape, ShapeLike, as_array, as_dtype, int64, is_plain
from ._errors import OutOfRange, refusal, sketch
from ._native import Handle, call

if TYPE_CHECKING:
    from ._graph import Graph

__all__ = ["Value", "Variable"]

Operand: TypeAlias = "Value | ArrayLike"

_serials = itertools.count()


class Value:
    """One output of one op. It has no elements until an `Executor` runs it.

    Operators and indexing add ops, as on a NumPy array. So `==` compares elements; use `is` for the values themselves.
    """

    # So that `array + value` comes here.
    __array_ufunc__ = None

    def __init__(self, handle: Handle, graph: Graph) -> None:
        self._handle = handle
        self._serial = next(_serials)
        dtype, shape = call("spec_of", handle)
        self.graph: Graph = graph
        self.dtype: DType = np.dtype(dtype)
        self.shape: Shape = shape
        """A size that is only known when the graph runs is None."""
        self._is_effect: bool = dtype == "bool" and shape == (0,)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def T(self) -> Value:
        """With the axes in reverse order."""
        return build("transpose", self, None)

    def astype(self, dtype: DTypeLike) -> Value:
        """The same as `cast`."""
        return build("cast", self, as_dtype("cast", dtype))

    def reshape(self, *shape: ShapeLike) -> Value:
        """The same as `reshape`. It takes a shape, or its sizes."""
        return build("reshape", self, shape[0] if len(shape) == 1 else shape)

    def _spec(self) -> str:
        return f"{self.dtype}[{', '.join('?' if size is None else str(size) for size in self.shape)}]"

    def __repr__(self) -> str:
        return "<effect>" if self._is_effect else f"<Value {self._spec()}>"

    def __bool__(self) -> NoReturn:
        raise refusal("bool", "a Value is neither true nor false until it runs; use cond, where, &, | or `is`")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise refusal("array", "a Value has no elements until an Executor runs it")

    def __reduce__(self) -> NoReturn:
        raise refusal("pickle", "a Value belongs to its graph; save a checkpoint, or export the model")

    def __iter__(self) -> Iterator[Value]:
        if not self.shape or self.shape[0] is None:
            raise refusal("iter", f"expected a list, or a Value whose first size is known, got {self._spec()}")
        return (self[i] for i in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Value:
        """Integers, slices, None and `...` as in NumPy. Or among slices, one array of ids, as for `take`."""
        return _index(self, list(key) if isinstance(key, tuple) else [key])

    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else combine("equal", self, other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else combine("not_equal", self, other)

    def __lt__(self, other: Operand) -> Value:
        return combine("less", self, other)

    def __le__(self, other: Operand) -> Value:
        return combine("less_equal", self, other)

    def __gt__(self, other: Operand) -> Value:
        return combine("greater", self, other)

    def __ge__(self, other: Operand) -> Value:
        return combine("greater_equal", self, other)

    def __add__(self, other: Operand) -> Value:
        return combine("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return combine("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return combine("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return combine("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return combine("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return combine("multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return combine("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return combine("divide", other, self)

    def __floordiv__(self, other: Operand) -> Value:
        return combine("floor_divide", self, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return combine("floor_divide", other, self)

    def __mod__(self, other: Operand) -> Value:
        return combine("remainder", self, other)

    def __rmod__(self, other: Operand) -> Value:
        return combine("remainder", other, self)

    def __pow__(self, other: Operand) -> Value:
        return combine("power", self, other)

    def __rpow__(self, other: Operand) -> Value:
        return combine("power", other, self)

    def __matmul__(self, other: Operand) -> Value:
        return build("matmul", *as_values("matmul", [self, other]))

    def __rmatmul__(self, other: Operand) -> Value:
        return build("matmul", *as_values("matmul", [other, self]))

    def __and__(self, other: Operand) -> Value:
        return _logical("logical_and", self, other)

    def __or__(self, other: Operand) -> Value:
        return _logical("logical_or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _logical("logical_xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __neg__(self) -> Value:
        return build("negative", self)

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return build("abs", self)

    def __invert__(self) -> Value:
        return _logical("logical_not", self)


class Variable(Value):
    """State that lasts between runs, from `Graph.variable`. As a value, it is what it held at the start of the run."""

    def __init__(self, handle: Handle, graph: Graph) -> None:
        super().__init__(handle, graph)
        name, trainable = call("name_of", handle)
        self.name: str = name
        self.trainable: bool = trainable

    def __repr__(self) -> str:
        return f"<Variable {self.name!r} {self._spec()}>"

    def assign(self, value: Operand) -> Value:
        """An effect that replaces the elements. Fetch it to make it happen."""
        return combine("assign", self, value)

    def assign_add(self, increment: Operand) -> Value:
        """An effect that adds to the elements. Fetch it to make it happen."""
        return combine("assign_add", self, increment)


def _values_in(arguments: Iterable[object]) -> Iterator[Value]:
    for argument in arguments:
        if isinstance(argument, Value):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _values_in(argument)


def adopt(handles: Any, graph: Graph) -> Any:
    """Makes a value of each handle, in lists and tuples too."""
    if isinstance(handles, Handle):
        return Value(handles, graph)
    return None if handles is None else type(handles)(adopt(handle, graph) for handle in handles)


def build_any(op: str, *arguments: object) -> Any:
    """Adds an op that has a value among its arguments. The result has the form that the library gives it."""
    handles = call(op, *arguments)
    return adopt(handles, first_value(op, _values_in(arguments)).graph)


def build(op: str, *arguments: object) -> Value:
    value: Value = build_any(op, *arguments)
    return value


def build_many(op: str, *arguments: object) -> list[Value]:
    values: list[Value] = build_any(op, *arguments)
    return values


def listed(op: str, values: object) -> list[Any]:
    """The items of a list or another iterable, or else the one value."""
    if isinstance(values, Value | np.ndarray | np.generic | int | float):
        return [values]
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise refusal(op, f"expected a Value or a list of them, got {sketch(values)}")
    return list(values)


def first_value(op: str, operands: Iterable[object]) -> Value:
    """The one whose graph and type the others take."""
    for operand in operands:
        if isinstance(operand, Value):
            return operand
    raise refusal(op, "at least one operand must be a Value; g.constant makes one")


def as_value(op: str, data: object, graph: Graph, dtype: DType | None = None) -> Value:
    """`data`, or a constant that holds it."""
    return data if isinstance(data, Value) else Value(call("constant", graph, as_array(op, data, dtype)), graph)


def beside(op: str, data: object, other: object, dtype: DType | None = None) -> Value:
    """`data` as a value in the graph of `other`, such as ids beside their table."""
    return as_value(op, data, first_value(op, [data, other]).graph, dtype)


def as_values(op: str, operands: Iterable[object]) -> list[Value]:
    """Plain numbers take the type of the first value."""
    given = list(operands)
    like = first_value(op, given)
    return [as_value(op, operand, like.graph, like.dtype) for operand in given]


def as_operand(op: str, data: object, like: Value) -> Value | float:
    """A number stays one, for the library to give it a type."""
    if isinstance(data, np.generic) and data.dtype.kind in "biuf":
        data = data.item()
    return data if isinstance(data, int | float) else as_value(op, data, like.graph, like.dtype)


def combine(op: str, *operands: object) -> Value:
    """Adds an elementwise op."""
    like = first_value(op, operands)
    return build(op, *[as_operand(op, operand, like) for operand in operands])


def _logical(op: str, *operands: object) -> Value:
    # NumPy works on the bits of integers, and no op here does.
    if first_value(op, operands).dtype.kind != "b":
        raise refusal(op, f"&, |, ^ and ~ are for bool values; for others, call {op}")
    return combine(op, *operands)


def _is_position(part: object) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _without_ellipsis(x: Value, key: list[Any]) -> list[Any]:
    gaps = [i for i, part in enumerate(key) if part is ...]
    rest = x.ndim - sum(part is not None and part is not ... for part in key)
    if rest < 0 or len(gaps) > 1:
        raise refusal("index", f"too many indices for {x._spec()}")
    at = gaps[0] if gaps else len(key)
    return [*key[:at], *[slice(None)] * rest, *key[at + 1 :]]


def _index(x: Value, key: list[Any]) -> Value:
    key = _without_ellipsis(x, key)
    parts = [part for part in key if part is not None]
    positions = [axis for axis, part in enumerate(parts) if _is_position(part)]
    lookups = [axis for axis, part in enumerate(parts) if not _is_position(part) and not isinstance(part, slice)]
    if lookups and (len(lookups) > 1 or positions or len(parts) < len(key)):
        raise refusal("index", "an array of ids goes only with slices; index in two steps, or use take")

    slices = [part if isinstance(part, slice) else slice(None) for part in parts]
    for axis in positions:
        position, size = operator.index(parts[axis]), x.shape[axis]
        if size is not None and not -size <= position < size:
            raise OutOfRange(f"{call('place')}: index: {position} is outside axis {axis} of {x._spec()}")
        slices[axis] = slice(position, position + 1 or None)
    if any(part != slice(None) for part in slices):
        x = build("slice", x, slices)
    if lookups:
        ids = parts[lookups[0]]
        if is_plain(ids) and np.asarray(ids).dtype.kind == "b":
            raise refusal("index", "a mask can't be an index; use where")
        return build("take", x, beside("index", ids, x, int64), lookups[0])
    if positions:
        x = build("squeeze", x, positions)
    new_axes = [axis for axis, part in enumerate(part for part in key if not _is_position(part)) if part is None]
    return build("expand_dims", x, new_axes) if new_axes else x

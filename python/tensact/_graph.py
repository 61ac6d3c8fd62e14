"""Graphs, with their inputs, variables, queues and devices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Array, DType, ShapeLike, as_array, as_dtype, float32
from ._errors import refusal
from ._native import Handle, call
from ._value import Operand, Value, Variable, as_value, build, listed

__all__ = ["DeviceScope", "Graph", "Initializer", "Queue", "TupleQueue", "after", "group", "to_dot"]


class Initializer:
    """How a variable gets its first value. Each shard draws its own rows, by the seed and the variable's name."""

    def __init__(self, handle: Handle, shape: ShapeLike | None = None) -> None:
        self._handle = handle
        self._shape = shape

    @staticmethod
    def constant(value: float) -> Initializer:
        """The same number everywhere."""
        return Initializer(call("Initializer.constant", value))

    @staticmethod
    def uniform(low: float, high: float) -> Initializer:
        """Numbers in [low, high)."""
        return Initializer(call("Initializer.uniform", low, high))

    @staticmethod
    def normal(mean: float, deviation: float) -> Initializer:
        """Normally distributed numbers."""
        return Initializer(call("Initializer.normal", mean, deviation))


class DeviceScope:
    """Inside `with`, new ops and variables of a graph are placed on one device."""

    def __init__(self, op: str, graph: Graph, where: object) -> None:
        self._request = (op, graph, where)
        self._entered: list[Handle] = []

    def __enter__(self) -> None:
        self._entered.append(call(*self._request))

    def __exit__(self, *exception: object) -> None:
        self._entered.pop()


def _converted(op: str, data: object, dtype: DTypeLike | None) -> Array:
    """An array too takes a type that is asked for by name."""
    if dtype is None:
        return as_array(op, data)
    wanted = as_dtype(op, dtype)
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        data = data.astype(wanted, copy=False)
    return as_array(op, data, wanted)


class Graph:
    """Ops, and the state that they work on. A graph only grows, and may do so while executors run it.

    The seed decides every random op and initial value.
    """

    def __init__(self, seed: int = 0) -> None:
        self._handle: Handle = call("Graph", seed)
        self._variables: dict[str, Variable] = {}
        self._training_flag: Value | None = None

    @classmethod
    def _of(cls, handle: Handle) -> Graph:
        graph = cls.__new__(cls)
        graph._handle, graph._variables, graph._training_flag = handle, {}, None
        return graph

    @property
    def seed(self) -> int:
        """What it was made with."""
        return int(call("seed", self))

    def placeholder(self, name: str, dtype: DTypeLike, shape: ShapeLike) -> Value:
        """An input that each run feeds. A size of None may differ from run to run."""
        return Value(call("placeholder", self, name, as_dtype("placeholder", dtype), shape), self)

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A copy of an array, or of numbers. Without a type, Python's floats are float32 and its ints int64."""
        return as_value("constant", _converted("constant", value, dtype), self)

    def variable(
        self,
        name: str,
        initial: ArrayLike | Initializer,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        shards: int = 0,
        trainable: bool = True,
    ) -> Variable:
        """State that lasts between runs. It initializes itself before its first use. The name must be new.

        `initial` is an array, which is copied, or an initializer. That needs a `shape` unless it was made for one or
        comes `from_file`, and gives float32 unless there is a `dtype`. `shards` is the number of row ranges; with 0, a
        large variable is spread over all tasks that hold shards. `minimize` updates those that are `trainable`.
        """
        if not isinstance(initial, Initializer):
            if shape is not None:
                raise refusal("variable", "an array has its own shape; with a shape, give an Initializer")
            return self._own(call("variable", self, name, _converted("variable", initial, dtype), shards, trainable))
        shape = initial._shape if shape is None else shape
        if shape is None and dtype is not None:
            raise refusal("variable", "a dtype needs a shape beside it; a file has its own of both")
        wanted = float32 if dtype is None else as_dtype("variable", dtype)
        return self._own(call("drawn_variable", self, name, initial, wanted, shape, shards, trainable))

    def growing_table(
        self,
        name: str,
        initializer: Initializer,
        row: ShapeLike,
        dtype: DTypeLike = float32,
        *,
        shards: int = 0,
        trainable: bool = True,
    ) -> Variable:
        """A table with a row of that shape for any int64 id, which takes memory only once it is updated.

        It can be looked up and updated, but not read whole.
        """
        wanted = as_dtype("growing_table", dtype)
        return self._own(call("growing_table", self, name, initializer, wanted, row, shards, trainable))

    def variables(self) -> list[Variable]:
        """Those of layers too, in the order in which they were made."""
        return [self._own(handle) for handle in call("variables", self)]

    def _own(self, handle: Handle) -> Variable:
        variable = Variable(handle, self)
        return self._variables.setdefault(variable.name, variable)

    def queue(
        self,
        name: str,
        capacity: int,
        dtype: DTypeLike,
        shape: ShapeLike,
        *,
        shuffle: bool = False,
        min_after_dequeue: int = 0,
    ) -> Queue:
        """Holds up to `capacity` items between runs. It lives on the current device, or else with the variables.

        With `shuffle`, the seed decides the order. Until it is closed, a dequeue leaves `min_after_dequeue` items.
        """
        parts = [(dtype, shape)]
        return Queue(self.tuple_queue(name, capacity, parts, shuffle=shuffle, min_after_dequeue=min_after_dequeue))

    def tuple_queue(
        self,
        name: str,
        capacity: int,
        parts: Sequence[tuple[DTypeLike, ShapeLike]],
        *,
        shuffle: bool = False,
        min_after_dequeue: int = 0,
    ) -> TupleQueue:
        """The same as `queue`, for items of several tensors. `parts` has the type and the shape of each."""
        specs = [(as_dtype("queue", dtype), shape) for dtype, shape in parts]
        handle = call("queue", self, name, capacity, specs, shuffle, min_after_dequeue)
        return TupleQueue(handle, self, [dtype for dtype, _ in specs])

    def device(self, name: str) -> DeviceScope:
        """For `with`: names a task or a processor, such as "ps:0", "worker", "gpu:0" or "worker:1/gpu:0".

        The scope belongs to the graph, so it holds for all threads that add ops meanwhile.
        """
        return DeviceScope("device", self, name)

    def colocate_with(self, variable: Variable) -> DeviceScope:
        """For `with`: places on the task that holds the variable, wherever that turns out to be."""
        return DeviceScope("colocate_with", self, variable)


class TupleQueue:
    """A queue whose items have several parts. Its ops wait without holding a thread."""

    def __init__(self, handle: Handle, graph: Graph, dtypes: list[DType]) -> None:
        self._handle = handle
        self._graph = graph
        self._dtypes = dtypes

    def enqueue(self, item: Sequence[Operand]) -> Value:
        """An effect, which waits for room. It fails with `Cancelled` if the queue is closed first."""
        if len(item) != len(self._dtypes):
            raise refusal("enqueue", f"an item has {len(self._dtypes)} parts, not {len(item)}")
        parts = [as_value("enqueue", part, self._graph, dtype) for part, dtype in zip(item, self._dtypes, strict=True)]
        return build("enqueue", self, parts)

    def dequeue(self, *, after: Value | Iterable[Value] = ()) -> list[Value]:
        """Waits for an item, once `after` is done. It fails with `OutOfRange` if the queue is closed and empty."""
        return [Value(part, self._graph) for part in call("dequeue", self, listed("dequeue", after))]

    def dequeue_many(
        self, count: int, *, allow_fewer: bool = False, after: Value | Iterable[Value] = ()
    ) -> list[Value]:
        """`count` items, stacked along a new first axis. With `allow_fewer`, a closed queue gives what it has left."""
        parts = call("dequeue_many", self, count, listed("dequeue_many", after), allow_fewer)
        return [Value(part, self._graph) for part in parts]

    def close(self) -> Value:
        """An effect. The stored items can still be taken."""
        return Value(call("close", self), self._graph)

    def size(self) -> Value:
        """The number of stored items, as an int64 scalar."""
        return Value(call("size", self), self._graph)


class Queue:
    """Passes tensors from run to run, and from task to task. Its ops wait without holding a thread."""

    def __init__(self, queue: TupleQueue) -> None:
        self._queue = queue

    def enqueue(self, item: Operand) -> Value:
        """An effect, which waits for room. It fails with `Cancelled` if the queue is closed first."""
        return self._queue.enqueue([item])

    def dequeue(self, *, after: Value | Iterable[Value] = ()) -> Value:
        """Waits for an item, once `after` is done. It fails with `OutOfRange` if the queue is closed and empty."""
        return self._queue.dequeue(after=after)[0]

    def dequeue_many(self, count: int, *, allow_fewer: bool = False, after: Value | Iterable[Value] = ()) -> Value:
        """`count` items, stacked along a new first axis. With `allow_fewer`, a closed queue gives what it has left."""
        return self._queue.dequeue_many(count, allow_fewer=allow_fewer, after=after)[0]

    def close(self) -> Value:
        """An effect. The stored items can still be taken."""
        return self._queue.close()

    def size(self) -> Value:
        """The number of stored items, as an int64 scalar."""
        return self._queue.size()


def group(values: Iterable[Value]) -> Value:
    """One effect that stands for all of `values`."""
    return build("group", listed("group", values))


def after(dependencies: Value | Iterable[Value], value: Value) -> Value:
    """`value`, once `dependencies` are done. A variable is read anew at that point.

    For an effect, this is another one like it, which waits until then; fetch that instead.
    """
    return build("after", listed("after", dependencies), value)


def to_dot(graph: Graph) -> str:
    """Every op with its source line, types and shapes, in Graphviz's language."""
    return str(call("to_dot", graph))

"""Exporting a model to a directory, and predicting with one."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, PathLike, as_array
from ._datasets import Column, Dataset, as_columns, mapping_of
from ._errors import refusal
from ._executor import Executor, as_feeds, wait
from ._native import call
from ._value import Value

__all__ = ["Predictor", "export_model", "export_run"]


def signature_of(
    outputs: Mapping[str, Value],
    inputs: Mapping[str, Value] | None = None,
    fixed: Mapping[Value, ArrayLike] | None = None,
    classes: Sequence[str] = (),
    data: Dataset | None = None,
) -> dict[str, object]:
    if not isinstance(outputs, Mapping) or not isinstance(inputs, Mapping | None):
        raise refusal("export", "outputs and inputs are dicts from names to values")
    ends = {"outputs": list(outputs.items()), "inputs": list((inputs or {}).items())}
    return {**ends, "fixed": as_feeds("export", fixed), "classes": classes, "mapping": mapping_of(data)}


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def export_model(
    executor: Executor,
    model_dir: PathLike,
    outputs: Mapping[str, Value],
    *,
    inputs: Mapping[str, Value] | None = None,
    fixed: Mapping[Value, ArrayLike] | None = None,
    classes: Sequence[str] = (),
    data: Dataset | None = None,
) -> None:
    """Writes what `outputs` depend on, with the values that the executor's variables have now.

    An output named "probabilities" makes the model a classifier of `classes`. Placeholders are inputs under their own
    names, unless they are among `inputs` or become constants through `fixed`. With the `table_dataset` that it was
    trained on as `data`, the model takes raw rows too.
    """
    call("export_model", executor, signature_of(outputs, inputs, fixed, classes, data), model_dir)


def export_run(source: PathLike, model_dir: PathLike, *, last: bool = False) -> None:
    """What `tensact export` does, for a checkpoint or a run: its best one if it keeps one, or the `last`."""
    _warn(call("export_run", source, model_dir, last))


def _cell(content: Any) -> str:
    is_empty = content is None or (isinstance(content, float | np.floating) and np.isnan(content))
    return "" if is_empty else str(content)


class Predictor:
    """An exported model, verified and in memory. Threads may run it at once.

    Each way to run it gives a dict with an array for each output. Notes, as on unknown categories, are warnings.
    """

    def __init__(self, model_dir: PathLike, *, threads: int = 0, device: str = "cpu") -> None:
        self._handle = call("Predictor", model_dir, threads, device)
        inputs, outputs = call("Predictor.arrays", self)
        self.inputs: list[Column] = as_columns(inputs)
        self.outputs: list[Column] = as_columns(outputs)
        self.classes: list[str] = call("Predictor.classes", self)
        """For a classifier, the name of each column of "probabilities"."""
        self.columns: list[str] = call("Predictor.columns", self)
        """For a model of a table, the columns that `run_cells` needs."""

    def _named(self, arrays: Iterable[Array]) -> dict[str, Array]:
        return {output.name: array for output, array in zip(self.outputs, arrays, strict=True)}

    def run(self, inputs: ArrayLike | Mapping[str, ArrayLike], *, timeout: float | None = None) -> dict[str, Array]:
        """Takes the model's one input, or a dict of them. A table's rows must be encoded already."""
        names = [column.name for column in self.inputs]
        given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(names[:1], inputs)
        if set(given) != set(names):
            raise refusal("run", f"the model's inputs are {names}, but it got {list(given)}")
        arrays = [as_array("run", given[column.name], column.dtype) for column in self.inputs]
        return self._named(wait("Predictor.run", self, arrays, timeout))

    def run_cells(self, table: Any, names: Sequence[str] | None = None) -> dict[str, Array]:
        """Takes raw cells, and encodes them as in training. None and NaN are empty.

        `table` is a dict of columns or a data frame, which are matched by name. Or it is rows, which are matched by
        `names`, or else by position.
        """
        if hasattr(table, "items"):
            columns = {str(name): list(cells) for name, cells in table.items()}
            if len({len(cells) for cells in columns.values()}) > 1:
                raise refusal("run_cells", "the columns differ in length")
            names, table = list(columns), zip(*columns.values(), strict=True)
        rows = list(table)
        if any(isinstance(row, str | Mapping) or not isinstance(row, Iterable) for row in rows):
            raise refusal("run_cells", "expected a dict of columns, or a list of rows that are lists of cells")
        if names is None:
            names = [""] * len(rows[0] if rows else self.columns)
        for number, row in enumerate(rows):
            if len(row) != len(names):
                raise refusal("run_cells", f"row {number} has {len(row)} cells, not {len(names)}")
        arrays, notes = call("run_cells", self, names, [_cell(cell) for row in rows for cell in row])
        _warn(notes)
        return self._named(arrays)

    def run_file(self, path: PathLike, *, batch_size: int = 256) -> dict[str, Array]:
        """Takes any file that `tensact predict` does."""
        batches: list[list[Array]] = []
        _warn(call("run_file", self, path, batches.append, batch_size))
        if not batches:
            return self._named(np.empty([size or 0 for size in shape], dtype) for _, dtype, shape in self.outputs)
        return self._named(np.concatenate(parts) for parts in zip(*batches, strict=True))

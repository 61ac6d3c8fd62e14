"""A table in memory, as the cells that a model's mapping takes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import refusal


def _field_names(table: Any) -> Sequence[str] | None:
    return table.dtype.names if isinstance(table, np.ndarray) else None


def has_named_columns(table: Any) -> bool:
    """Whether it is a dict, a data frame, an Arrow table or an array of records."""
    return bool(_field_names(table)) or any(hasattr(table, name) for name in ("items", "to_pydict", "iter_columns"))


def _named_columns(table: Any) -> list[tuple[object, Any]]:
    if fields := _field_names(table):
        return [(name, table[name]) for name in fields]
    if hasattr(table, "to_pydict"):
        return list(table.to_pydict().items())
    if hasattr(table, "iter_columns"):
        return [(column.name, column) for column in table.iter_columns()]
    return list(table.items())


def _is_one_cell(content: object) -> bool:
    return isinstance(content, str | bytes) or content is np.ma.masked or not isinstance(content, Iterable)


def _cell(op: str, content: object) -> tuple[str, float]:
    """A number stays one, so that no decimal mark or spelling can change it."""
    if isinstance(content, float | np.floating):
        return "", float(content)
    if isinstance(content, int | np.integer) and not isinstance(content, bool) and abs(int(content)) < 2**53:
        return "", float(content)
    if isinstance(content, bytes):
        raise refusal(op, f"the cell {content[:40]!r} is bytes; decode it")
    if isinstance(content, np.datetime64):
        content = content.astype("datetime64[us]").item()
    # pandas has missing values of its own.
    is_empty = content is None or content is np.ma.masked or type(content).__name__ in {"NAType", "NaTType"}
    return "" if is_empty else str(content), math.nan


def as_cells(op: str, table: Any, names: Sequence[str] | None, width: int) -> tuple[list[str], list[str], list[float]]:
    """The names, and each cell's text and number, row after row. `width` is that of a table with no name and no row."""
    if has_named_columns(table):
        named = _named_columns(table)
        for name, cells in named:
            if isinstance(cells, Mapping | set | frozenset):
                remedy = 'give a list of cells, as a data frame or its to_dict("list") has'
                raise refusal(op, f"column {name!r} is a {type(cells).__name__}; {remedy}")
        is_one_row = all(_is_one_cell(cells) for _, cells in named)
        if not is_one_row and any(_is_one_cell(cells) for _, cells in named):
            raise refusal(op, "some columns are lists of cells, and others a single cell")
        columns = [[cells] if is_one_row else list(cells) for _, cells in named]
        if len({len(cells) for cells in columns}) > 1:
            raise refusal(op, "the columns differ in length")
        names, table = [str(name) for name, _ in named], zip(*columns, strict=True)
    rows = list(table)
    if any(isinstance(row, Mapping) or _is_one_cell(row) for row in rows):
        raise refusal(op, "expected a dict of columns, or a list of rows that are lists of cells")
    if names is None:
        names = [""] * (len(rows[0]) if rows else width)
    for number, row in enumerate(rows):
        if len(row) != len(names):
            raise refusal(op, f"row {number} has {len(row)} cells, not {len(names)}")
    cells = [_cell(op, content) for row in rows for content in row]
    return list(names), [text for text, _ in cells], [number for _, number in cells]

"""A frame as `read_csv` gives it: its labels set apart from its counts, or else refused."""

import re
from math import prod

import numpy as np
import pandas as pd

from formulareg.counts.labels import is_positions
from formulareg.counts.totals import AS_GIVEN, is_total_label
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats

_MOST_NUMBERED_ROWS = 20
_NO_LETTERS = re.compile(r"-?[\d\s,.%]*|\W*")  # a number, or a mark such as "-" in its place


def with_row_labels(frame: pd.DataFrame, *, as_given: bool) -> pd.DataFrame:
    """Drop blank lines, and make labels of the leading columns of text, if there are no others."""
    if frame.shape[1] == 1 and (mark := re.search(r"[;\t|]", str(frame.columns[0]))):
        raise DataError(f"The frame has one column. Read its file again with sep={mark[0]!r}.")
    frame = _without_blank_lines(frame)
    if not _is_numbered(frame.index):
        if not as_given:
            _check_length(frame.columns, frame.index, "columns")
        return frame

    leading = 0
    while leading < frame.shape[1] and _holds_labels(frame.iloc[:, leading]):
        leading += 1
    if not leading:
        if not as_given:
            _check_length(frame.index, frame.columns, "rows")
            _check_numeric_labels(frame)
        return frame
    index = pd.MultiIndex.from_frame(frame.iloc[:, :leading])
    cells = _without_blank_lines(frame.iloc[:, leading:].set_axis(index))  # such as a footnote
    repeats = not all(map(is_total_label, cells.index[cells.index.duplicated()]))
    if cells.empty or repeats or (leading > 1 and cells.shape[1] == 1):
        raise _not_a_table(frame, has_counts=cells.size > 0)
    return cells if leading > 1 else cells.set_axis(cells.index.get_level_values(0))


def label_remedy(frame: pd.DataFrame) -> str:
    """Say how to set a column of labels apart, if the frame has no row labels."""
    if not (frame.size and _is_numbered(frame.index) and _is_named(frame.columns)):
        return ""
    first = next((name for name, x in frame.items() if _holds_labels(x)), frame.columns[0])
    return f"If {first!r} holds the labels of the rows, use .set_index({first!r})."


def _not_a_table(frame: pd.DataFrame, *, has_counts: bool) -> DataError:
    first, second, *others = *frame.columns.tolist(), "b"
    counts = f", counts={frame.columns[-1]!r}" if has_counts and len(others) > 1 else ""
    return DataError(
        "This frame lists observations or cells, one to a row, and is not a two-way table. Name "
        f"its columns, as in ({first!r}, {second!r}, data=df{counts}). If it is a table, move any "
        "labels to the index with .set_index(), and pass as_given=True."
    )


def _is_numbered(labels: pd.Index) -> bool:
    return labels.name is None and labels.dtype.kind == "i"


def _is_named(labels: pd.Index) -> bool:
    return labels.dtype.kind in "OU"


def _without_blank_lines(frame: pd.DataFrame) -> pd.DataFrame:
    if not pd.isna(frame.to_numpy()).any():
        return frame
    filled = frame.dropna(how="all").dropna(how="all", axis="columns")
    return filled.reset_index(drop=True) if is_positions(frame.index) else filled


def _holds_labels(column: pd.Series) -> bool:
    if column.name == "Unnamed: 0" or column.dtype == "category" or column.dtype.kind in "bM":
        return True
    if column.dtype.kind not in "OU":
        return False
    words = [not _NO_LETTERS.fullmatch(str(value)) for value in column.dropna().unique()]
    return 2 * sum(words) >= max(len(words), 1) or any(map(is_total_label, column.unique()))


def _check_length(lines: pd.Index, across: pd.Index, noun: str) -> None:
    """Refuse many numbered rows of named columns, which is how observations are kept."""
    is_long = len(lines) > _MOST_NUMBERED_ROWS and _is_numbered(lines)
    if is_long and len(across) > 1 and _is_named(across):
        raise DataError(
            f"These {len(lines):,} numbered {noun} look like observations, not a table of "
            f"counts. Name two columns, as in ({listing(across[:2])}, data=df), with counts= "
            f"if a third holds counts. {AS_GIVEN}"
        )


def _check_numeric_labels(frame: pd.DataFrame) -> None:
    """Refuse leading columns of numbers that are more likely labels than counts."""
    is_small = min(frame.shape[0], frame.shape[1] - 1) < 2
    if is_small or not (is_positions(frame.index) and _is_named(frame.columns)):
        return
    cells = frame.to_numpy()
    if cells.dtype.kind not in "iuf":
        cells = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    levels = [len(np.unique(column)) for column in cells.T[:-1]]
    if min(levels) > 1 and prod(levels) == len(cells) == len(np.unique(cells[:, :-1], axis=0)):
        raise _not_a_table(frame, has_counts=True)  # every combination of codes, once
    if _runs_like_labels(cells.astype(float)):
        raise DataError(
            f"The column {frame.columns[0]!r} ({listing(cells[:, 0])}) is in order, as doses and "
            f"years are. {label_remedy(frame)} {AS_GIVEN}"
        )


def _runs_like_labels(cells: Floats) -> bool:
    """Tell whether the first column is in order, as doses and years are."""
    steps = np.diff(cells[:, 0])
    if not (cells[:, 1:] % 5).any():  # made-up counts are often round, and in order
        return False
    if len(steps) > 1 and (steps > 0).all():
        return True
    # Counts often fall, and two rise half of the time, so these must also be round or consecutive.
    is_regular = not (cells[:, 0] % 5).any() or (np.abs(steps) == 1).all()
    return bool(is_regular and (steps < 0 if len(steps) > 1 else steps > 0).all())

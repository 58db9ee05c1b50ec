"""Models as plain data with a format number, so that later releases can open them.

`schema` lists what is stored of a model, `values` says how each value is written, and `format_1`
migrates the files of the first release.
"""

from collections.abc import Callable
from typing import Any

from formulareg.storage import format_1
from formulareg.storage.schema import newer_release
from formulareg.storage.values import Writer, read

FORMAT = 2

# Each turns the plain data of one format into that of the next.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: format_1.migrate}


def to_state(**parts: object) -> dict[str, Any]:
    """Turn the parts of a model into plain data."""
    writer = Writer()
    return {"format": FORMAT, **{key: writer.write(part) for key, part in parts.items()}}


def from_state(state: dict[str, Any]) -> Any:
    """Rebuild the parts of a model, by name, from plain data of this format or an earlier one."""
    is_first_format = state["format"] == 1
    while state["format"] in MIGRATIONS:
        state = MIGRATIONS[state["format"]](state)
    if state["format"] != FORMAT:
        raise newer_release(f"format {state['format']}")
    parts = read(state, {})
    if is_first_format and "fit" in parts:
        format_1.complete(parts["fit"])
    return parts

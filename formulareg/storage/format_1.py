"""Migrate format 1 to format 2, from plain data to plain data, and complete the fit.

Format 1 stored each record as ``("record", class, fields)``, under the names that its classes and
their fields had at the time. Arrays, labels and dates were written as they still are.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from formulareg.data.dataset import Dataset
from formulareg.data.variable import Variable
from formulareg.design.new_rows import depends_on_other_rows
from formulareg.errors import FormularegError, quietly
from formulareg.fitting.fit import Fit
from formulareg.formula.evaluation import Binding
from formulareg.formula.learning import Learning
from formulareg.formula.names import NotStored
from formulareg.formula.parse import parse

# Each class's tag in format 2, and the keys of those fields that were renamed or (None) dropped.
_RECORDS: dict[str, tuple[str, dict[str, str | None]]] = {
    "Fit": ("least squares", {"tally": "row_counts"}),
    "Groups": ("least squares by group", {"sample": "rows"}),
    "Solution": ("solution", {"depth": "precision"}),
    "Doubled": ("double-double", {}),
    "Covariance": ("covariance", {}),
    "Absorption": ("absorbed effects", {"singletons": None}),
    "InMemory": ("rows in memory", {"sample": "rows"}),
    "Detached": ("no rows", {}),
    "Sample": ("rows", {"all_index": "index", "groups": "clusters", "source": None}),
    "Tally": ("row counts", {}),
    "Design": ("design", {}),
    "Factor": ("factor", {}),
    "Recurrence": ("orthogonal polynomials", {}),
    "Unkept": ("not stored", {}),
    "Columns": ("columns", {"strips": "subterms"}),
    "Term": ("term", {}),
    "Strip": ("subterm", {"partners": "lower_order", "factors": "crossing"}),
    "Coding": ("contrasts", {}),
}
_SUMMARIES = """amax amin average count max mean median min nanmax nanmean nanmedian nanmin
nanpercentile nanquantile nanstd nansum nanvar percentile ptp quantile std sum var""".split()


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Return the same model in format 2."""
    content = _Migration().of(state["content"])
    if content[0] != "tuple":
        return {"format": 2, "fit": content}
    _, groups, (_, keys, values), dropped = content
    found = dict(zip(keys, values, strict=True))
    tag, dtype, (length,), content = found["df"]  # one for each group, now one for each estimate
    estimates = "estimates by group", found | {"df": (tag, dtype, [length, 1], content)}
    return {"format": 2, "groups": groups, "estimates": estimates, "dropped": dropped}


def complete(fit: Fit) -> None:
    """Supply, from the fitted rows that it holds, what a migrated fit needs to predict as it did.

    Format 1 did not keep ``x.dropna().median()`` and the like, and turned integers into floats.
    """
    design, sample = fit.design, fit.rows_in_memory
    if sample is None or any(isinstance(value, NotStored) for value in design.constants.values()):
        return
    index = sample.all_index
    keep = None if sample.positions is None else np.isin(np.arange(len(index)), sample.positions)
    for key, factor in design.factors.items():
        with suppress(FormularegError), quietly():
            names = design.names_in(Dataset.of(sample.variables, index))
            binding = Binding(design.formula.factors[key], names)
            if binding.plain or binding.expression.uses_order():
                continue
            binding.evaluate(Learning(factor.learned, keep, index), with_options=False)
            whole = [v.name for v in binding.inputs.values() if v.data.dtype.kind in "iu"]
            if whole and depends_on_other_rows(sample, [key]):
                design.prototypes.update({name: Variable(name, np.empty(0)) for name in whole})


class _Migration:
    def __init__(self) -> None:
        self._done: dict[int, Any] = {}  # what was stored once stays so
        self._numbers = count(1)

    def of(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.of(item) for item in stored]
        if not isinstance(stored, tuple):
            return stored
        if stored[:2] == ("record", "Unkept") and stored[2]["reason"].startswith("could not"):
            # One record stood for all that could not be pickled, even for different levels.
            number = next(self._numbers)
            return "object", number, f"unknown value {number}"
        if id(stored) not in self._done:
            self._done[id(stored)] = self._tagged(*stored)
        return self._done[id(stored)]

    def _tagged(self, tag: str, *parts: Any) -> tuple[Any, ...]:
        if tag in ("pickled", "module"):
            return "object", parts[0], f"unknown value {next(self._numbers)}"
        if tag != "record":
            return (tag, *map(self.of, parts))
        (tag, keys), fields = _RECORDS[parts[0]], parts[1].items()
        values = {key: self.of(value) for name, value in fields if (key := keys.get(name, name))}
        if values.get("absorption"):
            values = _absorbed_fit(values)
        if tag == "design":
            _key_by_text(values)
        if tag in ("covariance", "least squares by group"):
            _keep_defaults(values, "kind" if tag == "covariance" else "cov_type")
        return tag, values


def _keep_defaults(values: dict[str, Any], key: str) -> None:
    """Name the covariance so that a refit repeats it: CR1, or HAC with the default lag of old."""
    if values[key] == "cluster":
        values[key] = "CR1"
        if key == "kind" and len(values["clusters"]) == 2:  # the tag, and one way of clustering
            values["description"] += ", CR1"
    elif values[key] == "HAC" and values["maxlags"] is None:
        values["maxlags"] = -1


def _absorbed_fit(fit: dict[str, Any]) -> dict[str, Any]:
    """Exchange the rows: the fit held the demeaned ones, and its absorption those given."""
    (_, absorption), (_, demeaned) = fit["absorption"], fit["source"][1]["rows"]
    (_, given), (_, _, columns) = absorption.pop("sample"), demeaned["values"]
    _, dtype, (_, length), _ = columns[0]
    content = b"".join(column[-1] for column in columns)
    absorption["demeaned"] = "array", dtype, [len(columns), length], content
    rows = "rows", given | {"clusters": demeaned["clusters"]}  # they may have been changed since
    return fit | {"design": given["design"], "source": ("rows in memory", {"rows": rows})}


def _key_by_text(design: dict[str, Any]) -> None:
    """Key what each call learnt by its text. Format 1 numbered the calls, as in ``_call0.1``."""
    _, text, (_, *dot) = design["formula"]
    formula = parse(text, tuple(dot))
    for _, factor in (design["response"], *design["factors"][2]):
        _, keys, states = factor["learned"]
        if not any(key.startswith("_call") for key in keys):
            continue  # it has no state, or is shared with a design that has been migrated
        code = formula.expression(factor["name"]).code
        match tree := ast.parse(code, mode="eval").body:
            case ast.Call(ast.Name("C"), [data, *_]):
                tree = data
        calls, made, texts = list(_numbered_calls(tree, set())), Counter[str](), []
        for key in keys:  # in the order in which the calls were made
            call = ast.get_source_segment(code, calls[int(key[5:].split(".")[0])]) or ""
            made[call] += 1
            texts.append(call if made[call] == 1 else f"{call}#{made[call]}")
        factor["learned"] = "dict", texts, states


def _numbered_calls(node: ast.AST, local: set[str]) -> Iterator[ast.Call]:
    """Yield the calls that format 1 numbered, in its order: a call's arguments come before it."""
    if isinstance(node, ast.Lambda):
        local = local | {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
    for loop in getattr(node, "generators", ()):
        local = local | {n.id for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
    parts = list(ast.iter_child_nodes(node))
    for part in parts[1:] + parts[:1] if isinstance(node, ast.Call) else parts:
        yield from _numbered_calls(part, local)
    match node:
        case ast.Call(ast.Name("Q" | "_Q"), [ast.Constant()]) | ast.Call(ast.Name("I"), [_], []):
            pass
        case ast.Call(ast.Name(name)) if name not in local:
            yield node
        case ast.Call(ast.Attribute(attr=name)) if name in _SUMMARIES:
            yield node

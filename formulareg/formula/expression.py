"""Read the Python expression of one factor: what it uses, and the code to run.

Names are rewritten by the part that they play, so that a column called ``log`` or ``C`` and the
function of that name can both appear. Nothing here depends on data or on the caller's variables.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

import numpy as np

from formulareg.errors import FormulaError, plural
from formulareg.formula.syntax import QUOTE, as_written

# Summaries of a whole column. They are learnt from the fitted rows and reused for prediction.
REDUCTIONS = frozenset(
    """
    amax amin average count max mean median min nanmax nanmean nanmedian nanmin
    nanpercentile nanquantile nanstd nansum nanvar percentile ptp quantile std sum var
    """.split()
)
# Methods whose value in a row depends on where the row stands among the others.
ORDERED = frozenset(
    """
    bfill cummax cummin cumprod cumsum diff ewm expanding ffill groupby interpolate pct_change
    rank roll rolling shift
    """.split()
)
# What these are applied to may be missing without the row being so.
MISSING_AWARE = frozenset(
    """
    bfill combine_first ffill fillna fmax fmin interpolate isfinite isna isnan isnull nan_to_num
    notna notnull shift
    """.split()
)
_MISSING_TESTS = frozenset("isfinite isna isnan isnull notna notnull".split())
_LAGS = frozenset({"diff", "pct_change", "shift"})
_LEAST_ARGUMENT = {"log": 0, "log2": 0, "log10": 0, "sqrt": 0, "log1p": -1}
_AS_TEXT = re.compile(r"\.astype\(['\"]?(str|string|object)['\"]?\)$")
_COMPARISONS = frozenset("between eq ge gt isin le lt ne".split())
_MAY_OVERFLOW = frozenset("cumprod multiply power prod square".split())
_ELEMENTWISE = frozenset({"clip", "round", "where"})
_ARITHMETIC = (
    ast.BinOp | ast.UnaryOp | ast.Compare | ast.Constant | ast.Name | ast.List | ast.Tuple
) | (ast.keyword | ast.operator | ast.unaryop | ast.cmpop | ast.expr_context)


class Name(NamedTuple):
    """A name that is read. `as_data` says whether it stands where a column could."""

    identifier: str
    label: str
    as_data: bool


class Call(NamedTuple):
    """A call whose function is looked up when the expression is run, with its source text."""

    identifier: str
    kind: Literal["function", "numpy", "method"]
    name: str
    arguments: int
    text: str


@dataclass(frozen=True)
class Expression:
    """A factor's expression.

    Attributes
    ----------
    name, code
        As shown to users, and as Python.
    compiled
        The rewritten code. For ``C(x, ...)`` it computes ``x`` alone.
    options
        For ``C(x, ...)``, the same call without its data.
    bare
        The identifier, if the expression does no more than read one name.
    arithmetic
        Whether it has only operators and calls of functions, and so may run on bare arrays.
    makes_labels
        Whether it turns numbers into labels, so that whole ones should stay integers.
    may_be_missing
        The labels whose missing values the expression deals with itself.
    attributes
        Every attribute that it uses.
    """

    name: str
    code: str
    compiled: CodeType
    names: tuple[Name, ...]
    calls: tuple[Call, ...]
    categorical: bool
    options: "Expression | None"
    bare: str | None
    arithmetic: bool
    makes_labels: bool
    may_be_missing: frozenset[str]
    attributes: frozenset[str]

    def __reduce__(self) -> tuple[object, ...]:
        return read_expression, (self.code,)


@lru_cache(maxsize=16_384)
def read_expression(code: str) -> Expression:
    """Analyse and compile a factor's code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read(code, ast.parse(code, mode="eval").body)
    except FormulaError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError(
            f"{as_written(code)} is not a valid expression. Join terms with +, and put a column "
            "name that has spaces or symbols in backticks."
        ) from None


def _read(code: str, tree: ast.expr, *, is_options: bool = False) -> Expression:
    categorical, options = False, None
    if not is_options and isinstance(tree, ast.Call) and _is_name(tree.func, "C") and tree.args:
        call, tree, categorical = tree, tree.args[0], True
        if call.args[1:] or call.keywords:
            call.args[0] = ast.Constant(None)
            options = _read(code, call, is_options=True)
    categorical |= isinstance(tree, ast.Call) and bool(_AS_TEXT.search(code))
    makes_labels = categorical or any(map(_casts_to_labels, ast.walk(tree)))
    match tree:
        case ast.Call(ast.Attribute(column, "apply" | "map"), [function], []) if (
            _numpy_attribute(function) in _LEAST_ARGUMENT
        ):
            tree = ast.Call(function, [column], [])  # so that its failures are seen
    rewriter = _Rewriter(code, tree)
    body = rewriter.data(tree)
    return Expression(
        name=as_written(code),
        code=code,
        compiled=compile(ast.fix_missing_locations(ast.Expression(body)), "<formula>", "eval"),
        names=tuple(rewriter.names.values()),
        calls=tuple(rewriter.calls),
        categorical=categorical,
        options=options,
        bare=body.id if isinstance(body, ast.Name) and rewriter.names else None,
        arithmetic=rewriter.arithmetic,
        makes_labels=makes_labels,
        may_be_missing=frozenset(rewriter.may_be_missing),
        attributes=frozenset(rewriter.attributes),
    )


def too_many_arguments(name: str, function: np.ufunc) -> str:
    """Explain why a further argument is refused: NumPy would write its result there."""
    remedy = (
        "For a base, write log2, log10 or I(log(x) / log(b))" if "log" in name else "Nest calls"
    )
    return f"{name} takes {plural(function.nin, 'argument')}. {remedy}."


def _casts_to_labels(node: ast.AST) -> bool:
    if not (
        isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "astype" and node.args
    ):
        return False
    return not re.search("int|float|bool", ast.unparse(node.args[0]), re.IGNORECASE)


def _fills_gaps(name: str, call: ast.Call) -> bool:
    """Tell whether a call deals with missing values through its arguments."""
    keywords = {keyword.arg for keyword in call.keywords}
    if name == "replace" and call.args:
        replaced = call.args[0].keys if isinstance(call.args[0], ast.Dict) else call.args[:1]
        return any(re.search(r"\b(nan|NA)\b", ast.unparse(old)) for old in replaced if old)
    return "fill_value" in keywords or (name.startswith("nan") and "axis" in keywords)


def _outer_logarithms(node: ast.AST) -> Iterator[ast.Call]:
    """Yield the logarithms and roots that only arithmetic encloses, so that a NaN is an error."""
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        for operand in ast.iter_child_nodes(node):
            yield from _outer_logarithms(operand)
    elif isinstance(node, ast.Call) and node.args:
        name = _numpy_attribute(node.func) or getattr(node.func, "id", "")
        if name in _LEAST_ARGUMENT:
            yield node
        if name in _LEAST_ARGUMENT or name == "I":
            yield from _outer_logarithms(node.args[0])


def _names_in(node: ast.AST) -> set[str]:
    """Return the names that a node reads, whether bare or in backticks."""
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    quoted = (p for p in ast.walk(node) if isinstance(p, ast.Call) and _is_name(p.func, "Q", QUOTE))
    return (names | {ast.unparse(call) for call in quoted}) - {"np", "numpy", "pd", "Q", QUOTE}


def _is_name(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names


def _numpy_attribute(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute) and _is_name(node.value, "np", "numpy"):
        return node.attr if hasattr(np, node.attr) else None
    return None


def _call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: str, tree: ast.expr) -> None:
        self.code = code
        self.names: dict[str, Name] = {}
        self.calls: list[Call] = []
        self.may_be_missing: set[str] = set()
        self.arithmetic = True
        self.handles_missing = False
        self.attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        self.local: set[str] = set()
        self.logarithms = set(_outer_logarithms(tree))
        self.needs_operands = True
        # An expression that tests a column for missing values deals with them itself.
        self.tested = {
            name
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _MISSING_TESTS
            for name in _names_in(node)
        }

    def generic_visit(self, node: ast.AST) -> ast.AST:
        self.arithmetic &= isinstance(node, _ARITHMETIC)
        outer = self.local
        # The variables of lambdas and comprehensions are Python's to look after.
        if isinstance(node, ast.Lambda):
            self.local = outer | {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
        for loop in getattr(node, "generators", ()):
            self.local = self.local | {n.id for n in ast.walk(loop.target) if type(n) is ast.Name}
        result = super().generic_visit(node)
        self.local = outer
        return result

    def data(self, node: ast.expr) -> ast.expr:
        """Rewrite a node that stands where a column could."""
        result: ast.expr = self.visit(node)
        if isinstance(result, ast.Name):
            for label, name in self.names.items():
                if name.identifier == result.id:
                    self.names[label] = name._replace(as_data=True)
        return result

    def _value(self, label: str) -> ast.Name:
        name = self.names.setdefault(label, Name(f"_value{len(self.names)}", label, as_data=False))
        if self.handles_missing:
            self.may_be_missing.add(label)
        return ast.Name(name.identifier, ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self.local else self._value(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if _numpy_attribute(node):
            node.value = ast.Name("_numpy", ast.Load())
        else:
            node.value, self.arithmetic = self.data(node.value), False
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        node.left, *node.comparators = map(self._compared, [node.left, *node.comparators])
        return node

    def _compared(self, node: ast.expr) -> ast.expr:
        is_needed = self.needs_operands and self.tested.isdisjoint(_names_in(node))
        return _call("_compared", self.data(node), ast.Constant(is_needed))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        node.operand = self.data(node.operand)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        operands = node.left, node.right
        if isinstance(node.op, ast.BitXor) and not any(type(o) is ast.Compare for o in operands):
            left, right = (as_written(ast.unparse(operand)) for operand in operands)
            raise FormulaError(f"In Python ^ is not a power: write I({left}**{right}).")
        node.left, node.right = map(self.data, operands)
        # NumPy would let small integers overflow, and make True + True equal True.
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left, node.right = _call("_addend", node.left), _call("_addend", node.right)
        elif isinstance(node.op, ast.Mult):
            node.left = _call("_widened", node.left)
        elif isinstance(node.op, ast.Pow):
            return _call("_power", node.left, node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function, first = node.func, node.args[0] if len(node.args) == 1 else None
        if _is_name(function, "Q", QUOTE) and isinstance(first, ast.Constant):
            return self._value(str(first.value))
        if _is_name(function, "I") and first and not node.keywords:
            return self.data(first)
        name = function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
        handled_missing = self.handles_missing
        is_tested = name in _LAGS and not self.tested.isdisjoint(_names_in(node))
        self.handles_missing |= name in MISSING_AWARE or _fills_gaps(name, node)
        in_numpy = bool(_numpy_attribute(function))
        is_method = isinstance(function, ast.Attribute) and not in_numpy
        needed_operands = self.needs_operands
        for i, argument in enumerate(node.args):
            # The branches of np.where matter only in the rows that take them.
            self.needs_operands &= not (i and name in ("where", "select"))
            as_data = in_numpy or (i == 0 and not is_method)
            node.args[i] = self.data(argument) if as_data else self.visit(argument)
        self.needs_operands = needed_operands
        if in_numpy and name in _MAY_OVERFLOW and node.args:
            node.args[0] = _call("_base", node.args[0])
        if node in self.logarithms:
            node.args[0] = _call("_bounded", node.args[0], ast.Constant(_LEAST_ARGUMENT[name]))
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if isinstance(function, ast.Name) and name not in self.local:
            node.func = self._register("function", name, node)
        elif name in REDUCTIONS and in_numpy:
            node.func = self._register("numpy", name, node)
        elif name in REDUCTIONS and isinstance(function, ast.Attribute):
            node.args.insert(0, self.data(function.value))
            node.func, self.arithmetic = self._register("method", name, node), False
        elif is_method and name in _COMPARISONS and isinstance(function, ast.Attribute):
            function.value, self.arithmetic = self._compared(function.value), False
        else:
            node.func = self.visit(function)
            ufunc = getattr(np, name) if in_numpy else None
            if isinstance(ufunc, np.ufunc) and len(node.args) > ufunc.nin:
                raise FormulaError(too_many_arguments(f"np.{name}", ufunc))
            self.arithmetic &= isinstance(ufunc, np.ufunc) or (in_numpy and name in _ELEMENTWISE)
        self.handles_missing = handled_missing
        if (
            is_method and name in _LAGS and not handled_missing
        ):  # a row needs its lag, like a column
            return _call("_compared", node, ast.Constant(self.needs_operands and not is_tested))
        return node

    def _register(
        self, kind: Literal["function", "numpy", "method"], name: str, call: ast.Call
    ) -> ast.Name:
        text = ast.get_source_segment(self.code, call) or ""
        self.calls.append(Call(f"_call{len(self.calls)}", kind, name, len(call.args), text))
        return ast.Name(self.calls[-1].identifier, ast.Load())

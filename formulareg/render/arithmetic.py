"""Write a Python syntax tree as mathematics, in plain text or in LaTeX."""

import ast
import re
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from formulareg.render.formatting import format_label
from formulareg.render.latex import escape

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_RELATIONS: dict[type, tuple[str, str]] = {
    **{ast.Eq: ("=", "="), ast.NotEq: ("≠", r"\neq"), ast.Lt: ("<", "<"), ast.Gt: (">", ">")},
    **{ast.LtE: ("≤", r"\leq"), ast.GtE: ("≥", r"\geq")},
}
# MathJax obeys no commands inside \text, so these characters are set outside it.
_IN_MATH = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\backslash{}", "^": r"{\wedge}", "~": r"{\sim}", "<": "{<}", ">": "{>}", "|": "|"},
}
_SPECIAL = re.compile(f"([{re.escape(''.join(_IN_MATH))}])")


class Binding(IntEnum):
    """How tightly an expression holds together, which decides whether it needs brackets."""

    LOOSE = 0
    SUM = 1
    QUOTIENT = 2
    PRODUCT = 3
    POWER = 4
    WHOLE = 5


class Written(NamedTuple):
    """An expression without its sign, so that a sum can show it as a difference."""

    text: str
    binding: Binding = Binding.WHOLE
    is_negative: bool = False


class Text:
    """Plain text. Names are taken as labels, and a comparison as 1 if it holds and 0 if not."""

    minus, space, times, relation = "−", " ", "·", 0

    def write(self, tree: ast.expr) -> str:
        """Write a tree."""
        return self._operand(self._written(tree), Binding.LOOSE)

    def terms(self, trees: list[ast.expr]) -> list[str]:
        """Write the terms of a sum, each but the first after its + or −."""
        return [self.write(trees[0]), *(self._added(self._written(tree)) for tree in trees[1:])]

    def condition(self, tree: ast.expr) -> str:
        """Write a tree; if it is a comparison, as a statement."""
        match tree:
            case ast.Compare(left, [symbol], [right]) if type(symbol) in _RELATIONS:
                relation = _RELATIONS[type(symbol)][self.relation]
                return f"{self.write(left)} {relation} {self.write(right)}"
        return self.write(tree)

    def words(self, text: str) -> str:
        """Write text as it is."""
        return format_label(text)

    def _name(self, label: str) -> str:
        return self.words(label if label.replace(".", "_").isidentifier() else f"`{label}`")

    def _number(self, mantissa: str, exponent: int) -> Written:
        return Written(f"{mantissa}e{exponent:+03}" if exponent else mantissa)

    def _bracketed(self, text: str) -> str:
        return f"({text})"

    def _quotient(self, above: Written, below: Written) -> Written:
        parts = self._operand(above, Binding.QUOTIENT), self._operand(below, Binding.POWER)
        return Written(" / ".join(parts), Binding.QUOTIENT)

    def _power(self, base: str, exponent: Written) -> str:
        if re.fullmatch("[0-9]+", exponent.text):
            return base + "⁻" * exponent.is_negative + exponent.text.translate(_SUPERSCRIPTS)
        return f"{base}^{self._operand(exponent, Binding.WHOLE)}"

    def _operand(self, part: Written, least: Binding) -> str:
        """Write a part with its sign, in brackets unless it binds at `least` so tightly."""
        if part.is_negative:
            text = self.minus + self._operand(part._replace(is_negative=False), Binding.QUOTIENT)
            part = Written(text, Binding.SUM)
        return part.text if part.binding >= least else self._bracketed(part.text)

    def _added(self, part: Written, *, subtract: bool = False) -> str:
        is_minus = part.is_negative != subtract
        text = self._operand(part._replace(is_negative=False), Binding.QUOTIENT)
        return f"{self.minus if is_minus else '+'} {text}"

    def _written(self, tree: ast.expr) -> Written:
        match tree:
            case ast.Constant(value) if type(value) in (int, float, Decimal):
                return self._constant(value)
            case ast.Constant(value):
                return Written(self.words(str(value)))
            case ast.Name(label):
                return Written(self._name(label))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                part = self._written(operand)
                return part._replace(is_negative=part.is_negative != isinstance(sign, ast.USub))
            case ast.BinOp(a, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow() as op, b):
                return self._arithmetic(self._written(a), op, self._written(b))
            case ast.Compare(_, [symbol]) if type(symbol) in _RELATIONS:
                return Written(f"[{self.condition(tree)}]")
            case ast.Subscript(value, ast.Name(index)):
                owner = self._operand(self._written(value), Binding.WHOLE)
                return Written(f"{owner}[{self.words(index)}]")
            case ast.Call(ast.Name(name), arguments, keywords):
                named = [f"{self.words(str(k.arg))}={self.write(k.value)}" for k in keywords]
                inside = ", ".join([*map(self.condition, arguments), *named])
                return Written(self.words(name) + self._bracketed(inside))
        code = re.sub(r"Decimal\('(.*?)'\)", r"\1", ast.unparse(tree))
        is_whole = isinstance(tree, ast.Call | ast.Attribute | ast.Subscript | ast.List)
        return Written(self.words(code), Binding.WHOLE if is_whole else Binding.LOOSE)

    def _constant(self, value: object) -> Written:
        exact = Decimal(str(value).removesuffix(".0"))
        size = exact.copy_abs()
        if -5 < exact.adjusted() < max(7, len(exact.as_tuple().digits)) or not exact.is_normal():
            part = self._number(f"{size:f}", 0)
        else:
            part = self._number(f"{size:e}".partition("e")[0], exact.adjusted())
        return part._replace(is_negative=exact < 0)

    def _arithmetic(self, left: Written, operator: ast.operator, right: Written) -> Written:
        if isinstance(operator, ast.Add | ast.Sub):
            added = self._added(right, subtract=isinstance(operator, ast.Sub))
            return Written(f"{self._operand(left, Binding.SUM)} {added}", Binding.SUM)
        if isinstance(operator, ast.Pow):
            return Written(self._power(self._operand(left, Binding.WHOLE), right), Binding.POWER)
        is_negative = left.is_negative != right.is_negative
        left, right = (part._replace(is_negative=False) for part in (left, right))
        if isinstance(operator, ast.Div):
            return self._quotient(left, right)._replace(is_negative=is_negative)
        first, second = (self._operand(part, Binding.PRODUCT) for part in (left, right))
        # Only a number can stand before a name with no sign between them, and be unmistakable.
        is_coefficient = re.fullmatch(r"[\d.e+-]+( \\times 10\S+)?", first) and first[0].isdigit()
        between = (
            self.space if is_coefficient and not re.match(r"\d|\\frac", second) else self.times
        )
        return Written(first + between + second, Binding.PRODUCT, is_negative)


class MathJax(Text):
    """LaTeX for a browser, which has every character."""

    minus, space, times, relation = "-", r"\,", r" \cdot ", 1

    def words(self, text: str) -> str:
        """Write text so that none of it is obeyed."""
        pieces = filter(None, _SPECIAL.split(format_label(text)))
        return "".join(_IN_MATH.get(one) or rf"\text{{{self._escaped(one)}}}" for one in pieces)

    def _escaped(self, text: str) -> str:
        return text

    def _name(self, label: str) -> str:
        if re.fullmatch("[A-Za-z]", label):
            return label
        text = self.words(label)
        return f"{{{text}}}" if re.fullmatch(r"[^\W\d][\w. ]*", label) else f"({text})"

    def _number(self, mantissa: str, exponent: int) -> Written:
        if exponent:
            return Written(rf"{mantissa} \times 10^{{{exponent}}}", Binding.PRODUCT)
        return Written(mantissa)

    def _bracketed(self, text: str) -> str:
        return rf"\left({text}\right)" if r"\frac" in text else f"({text})"

    def _quotient(self, above: Written, below: Written) -> Written:
        return Written(rf"\frac{{{above.text}}}{{{below.text}}}", Binding.PRODUCT)

    def _power(self, base: str, exponent: Written) -> str:
        return f"{base}^{{{self._operand(exponent, Binding.LOOSE)}}}"


class Latex(MathJax):
    """LaTeX for a document that has the amsmath package."""

    def _escaped(self, text: str) -> str:
        return escape(text)

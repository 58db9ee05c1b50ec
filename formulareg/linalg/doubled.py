"""Arithmetic in doubled precision ("double-double"), from plain float64 operations.

A number is the unevaluated sum of two floats (Dekker 1971, Numerische Mathematik 18). For a matrix
product, each value is first split into *slices* of so few bits that BLAS sums their products
without rounding (Ozaki, Ogita, Oishi and Rump 2012, Numerical Algorithms 59).
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from formulareg.linalg.arrays import Floats

TILE = 512
# For each number of slices, their pairs in order of the size of their product.
_PAIRS = [sorted(itertools.product(range(count), repeat=2), key=sum) for count in range(4)]


class Doubled(NamedTuple):
    """An array whose value is ``high + low``, good to about 31 digits."""

    high: Floats
    low: Floats

    def rounded(self) -> Floats:
        """Return the nearest float64 values."""
        return self.high + self.low

    def transposed(self) -> "Doubled":
        """Return a view with rows and columns exchanged."""
        return Doubled(self.high.T, self.low.T)


def exactly(values: Floats) -> Doubled:
    """Regard plain values as doubled ones."""
    return Doubled(values, np.zeros(values.shape))


def two_sum(a: Floats, b: Floats) -> Doubled:
    """Return ``a + b`` and its rounding error (Knuth's TwoSum)."""
    high = a + b
    from_b = high - a
    return Doubled(high, (a - (high - from_b)) + (b - from_b))


def two_product(a: Floats, b: Floats) -> Doubled:
    """Return ``a * b`` and its rounding error (Dekker's product, with Veltkamp's splitting)."""
    high = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Doubled(high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    scaled = values * (2.0**27 + 1)
    leading = scaled - (scaled - values)
    return leading, values - leading


def add(a: Doubled, b: Doubled) -> Doubled:
    """Add two doubled arrays."""
    high, error = two_sum(a.high, b.high)
    return two_sum(high, error + (a.low + b.low))


def multiply(a: Doubled, b: Doubled) -> Doubled:
    """Multiply two doubled arrays, element by element."""
    high, error = two_product(a.high, b.high)
    return Doubled(high, error + (a.high * b.low + a.low * b.high))


def total(terms: Iterable[Floats]) -> Doubled:
    """Add one or more float64 arrays by compensated summation."""
    remaining = iter(terms)
    high = next(remaining)
    low = np.zeros(high.shape)
    for term in remaining:
        high, error = two_sum(high, term)
        low += error
    return Doubled(high, low)


def exact_bits(terms: int) -> int:
    """Return the bits a slice may hold if a sum of this many products is to be exact."""
    return (53 - (terms - 1).bit_length()) // 2


def slice_rows(values: Floats, count: int) -> list[Floats]:
    """Cut each row into `count` slices of few bits and a remainder, which add up to it exactly."""
    bits = exact_bits(values.shape[1])
    exponent = np.frexp(np.maximum.reduce(np.abs(values), 1, keepdims=True))[1]
    pieces = []
    for level in range(1, count + 1):
        # Adding and removing a huge number rounds away every bit below its last place.
        huge = np.ldexp(1.5 * 2.0 ** (52 - level * bits), exponent)
        piece = values + huge
        piece -= huge
        pieces.append(piece)
        values = values - piece
    return [*pieces, values]


def _partial_products(left: Doubled, right: Floats, precision: int) -> list[Floats]:
    """Return matrices that add up to a product, the largest first. All but the last are exact."""
    rows = len(left.high)
    *slices, rest = slice_rows(np.concatenate([left.high, right.T]), precision)
    terms = [slices[i][:rows].dot(slices[j][rows:].T) for i, j in _PAIRS[precision]]
    rest_left = rest[:rows]
    terms.append((rest_left + left.low).dot(right) + (left.high - rest_left).dot(rest[rows:].T))
    return terms


def matmul(left: Doubled, right: Floats) -> Doubled:
    """Multiply matrices, to doubled precision relative to each row's and column's largest entry."""
    return total(_partial_products(left, right, 3))


def matmul_rounded(left: Doubled, right: Floats, precision: int) -> Floats:
    """Multiply matrices whose product cancels, with six more digits for each slice."""
    if max(len(left.high), right.shape[1]) > TILE:
        return _by_tiles(left, right, precision)
    result, *smaller = _partial_products(left, right, precision)
    for term in smaller:  # as far as the terms cancel, these sums are exact
        result += term
    return result


def _by_tiles(left: Doubled, right: Floats, precision: int) -> Floats:
    """Multiply by submatrices, since slices take several times the memory of their matrix."""
    result = np.empty((len(left.high), right.shape[1]))
    for j in range(0, right.shape[1], TILE):
        tile = right[:, j : j + TILE]
        inner = len(tile) - int(np.argmax(tile[::-1].any(axis=1)))  # it is often triangular
        for i in range(0, len(result), TILE):
            part = Doubled(*(array[i : i + TILE, :inner] for array in left))
            result[i : i + TILE, j : j + TILE] = matmul_rounded(part, tile[:inner], precision)
    return result

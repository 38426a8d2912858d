"""Prints polynomial_table.inc, the coefficients of the polynomials in Ingot's math functions.

They are fitted here, in arbitrary precision, so that generated code does not depend on the floats
or the C library of the machine that compiles a model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mpmath as mp

MOST_TERMS = 30
SAMPLES = 101
# Precisions in bits. The middle two serve f32 functions that are computed in f64.
F32, WIDENED, WIDENED_LOGARITHM, F64 = 23, 26, 33, 52


@dataclass(frozen=True)
class Curve:
    """A function that is of the order of 1 on an interval which holds 0."""

    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    # The precisions that are asked for, in bits.
    precisions: tuple[int, ...] = (F32, F64)

    def start(self) -> float:
        return float(self.function(mp.mpf(2) ** -100))

    def nodes(self, count: int) -> list[mp.mpf]:
        """The roots of Chebyshev's polynomial, at which interpolation is nearly the best fit."""
        middle, half = (mp.mpf(self.low) + self.high) / 2, (mp.mpf(self.high) - self.low) / 2
        return [middle + half * mp.cos(mp.pi * (i + 0.5) / count) for i in range(count)]

    def slope(self, bits: int) -> list[float]:
        """The fewest coefficients of (function(z) - function(0)) / z that give so many bits."""
        start = self.function(mp.mpf(2) ** -100)
        exact = [(z, self.function(z)) for z in self.nodes(SAMPLES)]
        for count in range(2, MOST_TERMS + 1):
            nodes = self.nodes(count)
            powers = mp.matrix([[z**n for n in range(count)] for z in nodes])
            terms = list(mp.lu_solve(powers, [(self.function(z) - start) / z for z in nodes]))
            worst = max(abs((start + z * mp.polyval(terms[::-1], z)) / y - 1) for z, y in exact)
            if worst <= 0.2 * 2.0**-bits:
                return [float(term) for term in terms]
        raise ValueError(f"no polynomial of {MOST_TERMS} terms has {bits} bits")


def odd(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda square: function(mp.sqrt(square)) / mp.sqrt(square)


def scaled_erfc(q: mp.mpf) -> mp.mpf:
    x = 3 * (1 + q) / (1 - q)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


# polynomials.h describes each.
CURVES = {
    "Expm1": Curve(lambda z: mp.expm1(z) / z, -0.35, 0.36, (F32, WIDENED, F64)),
    "Atanh": Curve(odd(lambda x: 2 * mp.atanh(x)), 0, 0.0295, (F32, WIDENED_LOGARITHM, F64)),
    "Sinh": Curve(odd(mp.sinh), 0, 1),
    "Erf": Curve(odd(mp.erf), 0, 1, (F32, WIDENED, F64)),
    "Erfc": Curve(scaled_erfc, -1, 0.81, (F32, WIDENED, F64)),
    "LogErfc": Curve(lambda z: mp.log(mp.erfc(z + 1), 2) / (z + 1), 0, 3, (F32,)),
    "Sin": Curve(odd(mp.sin), 0, 0.67),
    "Cos": Curve(lambda z: mp.cos(mp.sqrt(z)), 0, 0.67),
    "Asin": Curve(odd(mp.asin), 0, 0.25),
    "Atan": Curve(odd(mp.atan), 0, 1),
    "AtanNearZero": Curve(odd(mp.atan), 0, 0.1716),
}


def lines() -> Iterator[str]:
    yield "// Printed by fit_polynomials.py."
    with mp.workprec(256):
        for name, curve in CURVES.items():
            for bits in curve.precisions:
                terms = ", ".join(map(repr, curve.slope(bits)))
                yield f"{{Curve::{name}, {bits}, {{{curve.start()!r}, {{{terms}}}}}}},"


if __name__ == "__main__":
    print(*lines(), sep="\n")

"""Python ints among the arguments: a program takes any, so each call checks them on the host."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .dtypes import DType
from .locations import Location, blame, here


class Formula(NamedTuple):
    """How an int is made of constants and of other ints, which go by their names in the IR."""

    ufunc: np.ufunc
    operands: tuple[str | int, ...]


class Limit(NamedTuple):
    """The range of an int that takes on `dtype`, or with no `dtype`, of an index or an exponent."""

    name: str
    least: float = 0
    most: float = math.inf
    dtype: DType | None = None

    def error(self, number: int) -> Exception:
        if self.dtype is None and self.most < math.inf:
            return IndexError(
                f"expected an index from {self.least} to {self.most}, but got {number}"
            )
        if self.dtype is None:
            return ValueError(
                f"integers cannot be raised to negative powers, such as {number}; use a float base"
            )
        return OverflowError(f"Python integer {number} out of bounds for {self.dtype}")


class Ints:
    """What a trace has done with the ints that follow from its arguments alone."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._formulas: dict[str, Formula] = {}
        # For each int, the name of an argument that it comes from.
        self._sources: dict[str, str] = {}
        self.limits: dict[Limit, Location] = {}

    def add_argument(self, name: str, position: int, argument: str) -> None:
        self._positions[name], self._sources[name] = position, argument

    def add_formula(self, name: str, formula: Formula) -> None:
        sources = [self._sources.get(x) for x in formula.operands if isinstance(x, str)]
        if name not in self._sources and sources[0] and None not in sources:
            self._formulas[name], self._sources[name] = formula, sources[0]

    def require(self, limit: Limit) -> None:
        """Has no effect on an int that only the replicas know, such as a loop's counter."""
        if limit.name in self._sources:
            self.limits.setdefault(limit, here())

    def check(self, arguments: Sequence[Any], name_argument: bool = True) -> None:
        """Raises what NumPy would for a call with these arguments."""
        numbers = {name: int(arguments[position]) for name, position in self._positions.items()}
        pending = iter(self._formulas.items())
        for limit, location in self.limits.items():
            while limit.name not in numbers:
                name, formula = next(pending)
                numbers[name] = _evaluate(formula, numbers)
            if not limit.least <= numbers[limit.name] <= limit.most:
                error = limit.error(numbers[limit.name])
                if name_argument:
                    error.args = (f"argument '{self._sources[limit.name]}': {error}",)
                    blame(error, location)
                raise error


def _evaluate(formula: Formula, numbers: Mapping[str, int]) -> int:
    with np.errstate(all="ignore"):
        operands = (numbers[x] if isinstance(x, str) else x for x in formula.operands)
        return int(formula.ufunc(*operands, dtype=np.int64))

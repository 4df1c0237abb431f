"""The tracer: Python that calls NumPy on traced values becomes MLIR text.

Front ends are written with NumPy's functions, the collectives and these names:

| Name | Job |
|---|---|
| `trace` | Makes a `Module` of a function from `Argument`s to `Result`s. |
| `constant` | Makes a traced value of an array; large ones become hidden arguments. |
| `kernel`, `elementwise` | Build a `linalg.generic` from a function of traced scalars. |
| `loop_index`, `element` | Read a loop's position, or any element, in such a function. |
| `located` | Sets the `Location` of the ops and errors inside it. |
"""

from . import contractions, joining, reductions, scatter  # noqa: F401 (they register functions)
from .constants import constant
from .kernels import element, elementwise, kernel, loop_index
from .layouts import Cut, Layout
from .locations import Location, located
from .module import Argument, Module, Result, trace
from .value import Traced

__all__ = [
    "Argument",
    "Cut",
    "Layout",
    "Location",
    "Module",
    "Result",
    "Traced",
    "constant",
    "element",
    "elementwise",
    "kernel",
    "located",
    "loop_index",
    "trace",
]

"""The ONNX operators, written with NumPy's functions and the tracer's kernels."""

from . import (  # noqa: F401 (they register operators)
    control,
    elementwise,
    indexing,
    layers,
    reductions,
    replicated,
    resize,
    shapes,
    windows,
)
from .registry import OPERATORS

__all__ = ["OPERATORS"]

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

# These are replaced by their definitions in the standard.
DEFINED_BY_OTHERS = ("Attention", "RotaryEmbedding")

__all__ = ["DEFINED_BY_OTHERS", "OPERATORS"]

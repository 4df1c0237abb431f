"""ONNX models as programs. Only this file can be imported without the `onnx` package."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from shoal._core.compiler import check_keywords

if TYPE_CHECKING:
    from .model import Marks, Model
    from .reader import Source


def require_onnx(user: str) -> None:
    if find_spec("onnx") is None:
        message = f"{user} needs the onnx package; run `pip install 'shoal-mlir[onnx]'`"
        raise ModuleNotFoundError(message, name="onnx")


def from_onnx(
    model: "Source",
    *,
    replicas: int | None = None,
    inputs: "Marks" = None,
    outputs: "Marks" = None,
    gather: bool = False,
    **options: Any,
) -> "Model":
    """Returns a function that runs a model, given as a path, as bytes or as a `ModelProto`.

    Without `replicas`, arrays have the shapes that the model declares. With it, each has a leading
    axis of that size, unless `inputs` or `outputs` marks it `shoal.shared()` or `shoal.split(dim)`.
    With `gather`, every replica gets the whole of each output that is marked as split.
    `options` are those of `shoal.compile`.
    """
    check_keywords(options)
    require_onnx("shoal.from_onnx")
    from .model import Model
    from .reader import read_graph

    return Model(read_graph(model), replicas, inputs, outputs, gather, options)

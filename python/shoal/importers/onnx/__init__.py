"""ONNX models as programs. Only this file can be imported without the `onnx` package."""

from typing import TYPE_CHECKING, Any

from shoal._core.compiler import check_keywords
from shoal.importers import require

if TYPE_CHECKING:
    from .model import Layouts, Model
    from .reader import Source


def from_onnx(
    model: "Source",
    *,
    replicas: int | None = None,
    inputs: "Layouts" = None,
    outputs: "Layouts" = None,
    gather: bool = False,
    **options: Any,
) -> "Model":
    """Returns a function that runs a model, given as a path, as bytes or as a `ModelProto`.

    Without `replicas`, arrays have the shapes that the model declares. With it, each has a leading
    axis of that size, unless `inputs` or `outputs` annotates it as `shared` or `split`.
    With `gather`, every replica gets the whole of each output that is annotated as split.
    `options` are those of `shoal.compile`.
    """
    check_keywords(options)
    require("onnx", "shoal.from_onnx")
    from .model import Model
    from .reader import read_graph

    return Model(read_graph(model), replicas, inputs, outputs, gather, options)

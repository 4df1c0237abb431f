"""Running a model for a step of batches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._jit import jit
from .._trace.casts import widened
from .._trace.dtypes import Shape
from .._trace.layouts import shared
from ..importers.onnx.graph import Array, Input
from ..importers.onnx.model import Model
from ..importers.onnx.reader import Source, read_graph
from ..importers.onnx.replication import STREAM_MODE
from ._builder import TensorInfo
from ._errors import as_popart_exception, popart_exception
from ._streams import DataFlow, PyStepIO


@dataclass(slots=True)
class SessionOptions:
    """Setting an option that is not listed here is an error."""

    enableReplicatedGraphs: bool = False
    replicatedGraphCount: int = 1
    enableGradientAccumulation: bool = False
    accumulationFactor: int = 1
    # These only tune the compiler for IPUs, and have no effect.
    constantWeights: bool = True
    enableOutlining: bool = True
    enableEngineCaching: bool = False
    cachePath: str = ""
    engineOptions: dict[str, str] = field(default_factory=dict)
    reportOptions: dict[str, str] = field(default_factory=dict)

    def getGlobalReplicationFactor(self) -> int:
        return self.replicatedGraphCount if self.enableReplicatedGraphs else 1


class DeviceInfo:
    """Stands for whatever a session's `backend` and `devices` name."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()

    def detach(self) -> None:
        """Does nothing, since it is a session that holds devices."""


class DeviceManager:
    """Every device that it gives has room for any number of replicas."""

    def acquireAvailableDevice(self, numIpus: int = 1, tilesPerIpu: int = 0) -> DeviceInfo:
        return DeviceInfo()

    def createCpuDevice(self) -> DeviceInfo:
        return DeviceInfo()

    def createIpuModelDevice(self, options: Mapping[str, Any] | None = None) -> DeviceInfo:
        return DeviceInfo()

    createSimDevice = createIpuModelDevice


def _without_ones(*sizes: int) -> Shape:
    return tuple(size for size in sizes if size != 1)


def _fixed_shape(x: Input) -> Shape:
    sizes = tuple(size for size in x.dims or () if isinstance(size, int))
    if sizes != x.dims:
        raise popart_exception(
            f"input '{x.name}': expected a fixed shape, but got {x.dims}; "
            "shoal.from_onnx takes the sizes from the arrays"
        )
    return sizes


class InferenceSession:
    """Checks and compiles a model. `options`, such as `backend`, are those of `shoal.compile`."""

    @as_popart_exception()
    def __init__(
        self,
        fnModel: Source,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo | None = None,
        *,
        userOptions: SessionOptions | None = None,
        name: str = "inference",
        **options: Any,
    ) -> None:
        settings = userOptions or SessionOptions()
        self.dataFlow = dataFlow
        self.replicationFactor = replicas = settings.getGlobalReplicationFactor()
        self.accumulationFactor = factor = settings.accumulationFactor
        if factor < 1 or (factor > 1 and not settings.enableGradientAccumulation):
            raise popart_exception(
                "expected an accumulationFactor of 1, or more with enableGradientAccumulation, "
                f"but got {factor}"
            )
        graph = replace(read_graph(fnModel), name=name, outputs=dataFlow.anchors())
        tensors = {*graph.weights, *(x.name for x in graph.inputs)}
        tensors.update(name for node in graph.nodes for name in node.outputs)
        if not graph.outputs or not tensors.issuperset(graph.outputs):
            unknown = [name for name in graph.outputs if name not in tensors] or "none"
            raise popart_exception(f"expected anchors that are in the model, but got {unknown}")

        layouts = {
            x.name: shared()
            for x in graph.inputs
            if graph.metadata.get(STREAM_MODE + x.name) == "0"
        }
        self._model = Model(graph, replicas, layouts, None, False, options)
        # Each input, with the shape that one batch of it has on the host.
        self._inputs = [
            (x, (replicas,) * (x.name not in layouts) + _fixed_shape(x)) for x in graph.inputs
        ]
        examples = [np.broadcast_to(np.zeros((), x.dtype), shape) for x, shape in self._inputs]
        self._program = self._model.compile(*examples)
        self._forms = {
            x: y.form for x, y in zip(graph.outputs, self._program.results, strict=False)
        }
        self._add = jit(lambda a, b: widened(a) + widened(b), replicas=replicas, **options)
        self._is_prepared = False

    @as_popart_exception()
    def prepareDevice(self) -> None:
        _ = self._program.places
        self._is_prepared = True

    @as_popart_exception()
    def weightsFromHost(self) -> None:
        self._check_prepared("weightsFromHost")
        self._model.upload()

    def getInfo(self, id: str) -> TensorInfo:
        """Describes one replica's value of an anchor."""
        if id not in self._forms:
            raise popart_exception(
                f"expected one of the anchors {list(self._forms)}, but got '{id}'"
            )
        return TensorInfo(self._forms[id].dtype.name, self._forms[id].piece_shape)

    def initAnchorArrays(self) -> dict[str, Array]:
        return {x: np.zeros(self._anchor_shape(x), form.dtype) for x, form in self._forms.items()}

    @as_popart_exception()
    def run(self, stepio: PyStepIO, debugName: str = "") -> None:
        """Runs a step's batches. The anchors are only written once all have succeeded."""
        self._check_prepared("run")
        self._check_anchors(stepio.outputs)
        if unknown := sorted(stepio.inputs.keys() - set(self._model.input_names)):
            raise popart_exception(
                f"expected the inputs {self._model.input_names}, but got {unknown}"
            )
        streams = [self._stream(stepio.inputs, x, shape) for x, shape in self._inputs]
        kept: dict[str, list[Any]] = {name: [] for name in self._forms}
        for number in range(self.dataFlow.batchesPerStep() * self.accumulationFactor):
            returned = self._model(*(stream[number, ...] for stream in streams))
            results = returned if isinstance(returned, tuple) else [returned]
            for (name, values), result in zip(kept.items(), results, strict=True):
                wanted = self.dataFlow.art(name)
                if wanted.kind in ("final", "sum"):
                    adds = wanted.kind == "sum" and values
                    values[:] = [self._add(values[0], result) if adds else result]
                elif (number // self.accumulationFactor + 1) % wanted.period == 0:
                    values.append(np.asarray(result))
        for name, values in kept.items():
            anchor = stepio.outputs[name]
            anchor[...] = np.stack([np.asarray(x) for x in values]).reshape(anchor.shape)

    def _check_prepared(self, user: str) -> None:
        if not self._is_prepared:
            raise popart_exception(f"expected a call of prepareDevice before {user}")

    def _anchor_shape(self, name: str) -> Shape:
        wanted = self.dataFlow.art(name)
        batches = (self.dataFlow.batchesPerStep() // wanted.period, self.accumulationFactor)
        front = () if wanted.kind in ("final", "sum") else batches
        return _without_ones(*front, self.replicationFactor) + self._forms[name].piece_shape

    def _check_anchors(self, anchors: Mapping[str, Array]) -> None:
        for name, form in self._forms.items():
            anchor, shape = anchors.get(name), self._anchor_shape(name)
            if not isinstance(anchor, np.ndarray) or not anchor.flags.writeable:
                raise popart_exception(f"anchor '{name}': expected an array from initAnchorArrays")
            if (anchor.size, anchor.dtype) != (math.prod(shape), form.dtype):
                raise popart_exception(
                    f"anchor '{name}': expected {form.dtype}{list(shape)}, but got "
                    f"{anchor.dtype}{list(anchor.shape)}"
                )

    def _stream(self, inputs: Mapping[str, Any], x: Input, batch: Shape) -> Array:
        """Returns an input as [batch number, ...]. As in PopART, only its size has to fit."""
        if x.name not in inputs:
            raise popart_exception(f"input '{x.name}': expected an array in the PyStepIO")
        array, own = np.asarray(inputs[x.name]), _fixed_shape(x)
        steps = self.dataFlow.batchesPerStep(), self.accumulationFactor
        shape = _without_ones(*steps, *batch[: len(batch) - len(own)]) + own
        if array.size != math.prod(shape):
            raise popart_exception(
                f"input '{x.name}': expected the shape {list(shape)}, but got {list(array.shape)}"
            )
        # PopART narrows NumPy's default integers.
        if (
            array.dtype == np.int64
            and x.dtype == np.int32
            and (array == array.astype(x.dtype)).all()
        ):
            array = array.astype(x.dtype)
        return array.reshape(math.prod(steps), *batch)

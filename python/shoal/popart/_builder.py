"""Building an ONNX model node by node."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from ..importers.onnx import replication
from ..importers.onnx.reader import Source, read_model
from ._errors import as_popart_exception, popart_exception
from ._groups import VariableSettings
from ._opsets import AiGraphcore, AiOnnx, element_type, tensor_proto
from ._streams import InputSettings

_DEFAULT_OPSET = 11


class TensorInfo:
    """A type and a shape: `TensorInfo("FLOAT", [2, 3])`, or those of an array."""

    def __init__(self, dataType: str | npt.NDArray[Any], shape: Iterable[int] = ()) -> None:
        if isinstance(dataType, np.ndarray):
            shape = dataType.shape
            dataType = dataType.dtype.name
        self._type, self._shape = element_type(dataType), [int(size) for size in shape]
        if min(self._shape, default=0) < 0:
            raise popart_exception(f"expected no negative size, but got {self._shape}")

    def shape(self) -> list[int]:
        return list(self._shape)

    def data_type_lcase(self) -> str:
        return helper.tensor_dtype_to_np_dtype(self._type).name


class Builder:
    """Starts an empty model, or goes on with one. Its methods name tensors by strings."""

    def __init__(
        self, modelProtoOrFilename: Source | None = None, opsets: Mapping[str, int] | None = None
    ) -> None:
        self._model = helper.make_model(helper.make_graph([], "graph", [], []), opset_imports=[])
        if modelProtoOrFilename is not None:
            with as_popart_exception():
                self._model.CopyFrom(read_model(modelProtoOrFilename))
        if isinstance(modelProtoOrFilename, str | os.PathLike):
            onnx.load_external_data_for_model(self._model, str(Path(modelProtoOrFilename).parent))
        self._graph = graph = self._model.graph
        self._tensors = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        self._tensors.update(name for node in graph.node for name in node.output)
        self._scoped: dict[str, Any] = {}
        for domain, version in (opsets or {}).items():
            self._use_opset(domain, version)
        self.aiGraphcore = self.aiGraphcoreOpset1 = AiGraphcore(self.customOp)

    @property
    def aiOnnx(self) -> AiOnnx:
        chosen = (x.version for x in self._model.opset_import if x.domain in ("", "ai.onnx"))
        return AiOnnx(self.customOp, next(chosen, _DEFAULT_OPSET))

    def __getattr__(self, name: str) -> AiOnnx:
        """Gives `aiOnnxOpset10` and its like."""
        if not (version := name.removeprefix("aiOnnxOpset")).isdecimal():
            raise AttributeError(f"Shoal's Builder has no '{name}'")
        self._use_opset("", int(version))
        return self.aiOnnx

    def addInputTensor(self, *args: Any, **kwargs: Any) -> str:
        """Takes `tensorInfo`, or `dataType` and `shape`; then `settings` and `debugContext`."""
        if "dataType" in kwargs or (args and isinstance(args[0], str)):
            described = {key: kwargs.pop(key) for key in ("dataType", "shape") if key in kwargs}
            taken = 2 - len(described)
            args = (TensorInfo(*args[:taken], **described), *args[taken:])
        return self._add_input(*args, **kwargs)

    def _add_input(
        self, tensorInfo: TensorInfo, settings: InputSettings | str = "", debugContext: str = ""
    ) -> str:
        name = self._new_name(
            settings if isinstance(settings, str) and settings else debugContext, "input"
        )
        value = helper.make_tensor_value_info(name, tensorInfo._type, tensorInfo.shape())
        self._graph.input.append(value)
        if not isinstance(settings, str):
            self._set_metadata(replication.STREAM_MODE + name, settings.replicatedStreamMode)
        return name

    def addInitializedInputTensor(
        self,
        initVal: npt.ArrayLike,
        variableSettings: VariableSettings | str | None = None,
        debugContext: str = "",
    ) -> str:
        """Adds a variable. With several groups, `initVal` has a leading axis for them."""
        if isinstance(variableSettings, str):
            return self.addInitializedInputTensor(initVal, debugContext=variableSettings)
        tensor = tensor_proto(initVal)
        tensor.name = name = self._new_name(debugContext, "init_input")
        self._graph.initializer.append(tensor)
        self._graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        for key, number in (variableSettings or VariableSettings())._metadata().items():
            self._set_metadata(key + name, number)
        return name

    def addOutputTensor(self, outputName: str) -> None:
        self._check_tensors("addOutputTensor", [outputName])
        self._graph.output.add(name=outputName)

    def getInputTensorIds(self) -> list[str]:
        return [x.name for x in self._graph.input]

    def getOutputTensorIds(self) -> list[str]:
        return [x.name for x in self._graph.output]

    def getTensorShape(self, id: str) -> list[int]:
        """Returns what ONNX infers, which stops at a collective: that needs the replica count."""
        self._check_tensors("getTensorShape", [id])
        graph = onnx.shape_inference.infer_shapes(self._model, data_prop=True).graph
        for value in [*graph.input, *graph.value_info, *graph.output]:
            tensor = value.type.tensor_type
            is_fixed = all(dim.HasField("dim_value") for dim in tensor.shape.dim)
            if value.name == id and tensor.HasField("shape") and is_fixed:
                return [dim.dim_value for dim in tensor.shape.dim]
        raise popart_exception(f"the shape of '{id}' is not known until a session is made")

    def customOp(
        self,
        opName: str,
        opVersion: int,
        domain: str,
        inputs: Sequence[str],
        numOutputs: int,
        attributes: Mapping[str, Any],
        name: str = "",
    ) -> list[str]:
        """Adds any node, and returns its outputs."""
        if isinstance(inputs, str):
            raise TypeError(f"{opName}: expected a list of tensors, but got the string '{inputs}'")
        self._check_tensors(opName, [x for x in inputs if not isinstance(x, str) or x])
        if twice := sorted(attributes.keys() & self._scoped.keys()):
            raise popart_exception(
                f"{opName}: got {twice[0]} from both its scope and its arguments"
            )
        node = helper.make_node(opName, inputs, [], name, domain=domain or None)
        everything = {**self._scoped, **attributes}
        node.attribute.extend(helper.make_attribute(*pair) for pair in everything.items())
        self._use_opset(domain, opVersion)
        node.output.extend(self._new_name("", f"{name or opName}:{n}") for n in range(numOutputs))
        self._graph.node.append(node)
        return list(node.output)

    def reshape_const(
        self, aiOnnx: AiOnnx, args: Sequence[str], shape: Iterable[int], debugContext: str = ""
    ) -> str:
        sizes = aiOnnx.constant(np.array(list(shape), np.int64))
        return str(aiOnnx.reshape([*args, sizes], debugContext=debugContext))

    @contextmanager
    def commGroup(self, type: int = 0, groupSize: int = 0) -> Iterator[None]:
        """Gives these groups to every node that is added inside."""
        outer = self._scoped
        self._scoped = {replication.COMM_GROUP: [int(type), groupSize]}
        try:
            yield
        finally:
            self._scoped = outer

    def embedReplicationFactor(self, replicationFactor: int) -> None:
        """Notes the count in the model. Only `SessionOptions` replicate a session."""
        self._set_metadata(replication.REPLICATION_FACTOR, replicationFactor)

    def getAllNodeAttributeNames(self, nodeOutputNames: Iterable[str]) -> list[str]:
        return [x.name for x in self._find_node(nodeOutputNames).attribute]

    def getInt64NodeAttribute(self, attributeName: str, nodeOutputNames: Iterable[str]) -> int:
        return self._find_attribute(attributeName, "INT", nodeOutputNames).i

    def getInt64VectorNodeAttribute(
        self, attributeName: str, nodeOutputNames: Iterable[str]
    ) -> list[int]:
        return list(self._find_attribute(attributeName, "INTS", nodeOutputNames).ints)

    def getModelProto(self) -> bytes:
        return bytes(self._model.SerializeToString())

    def saveModelProto(self, filename: str | os.PathLike[str]) -> None:
        Path(filename).write_bytes(self.getModelProto())

    def _new_name(self, wanted: str, default: str) -> str:
        stem = wanted or default
        names = (f"{stem}/{n}" if n else stem for n in count())
        self._tensors.add(name := next(x for x in names if x not in self._tensors))
        return name

    def _check_tensors(self, user: str, names: Iterable[object]) -> None:
        for name in names:
            if not isinstance(name, str) or name not in self._tensors:
                raise popart_exception(f"{user}: expected a tensor of this model, but got {name!r}")

    def _use_opset(self, domain: str, version: int) -> None:
        domain = "" if domain == "ai.onnx" else domain
        opsets = self._model.opset_import
        used = next((x for x in opsets if x.domain == domain), None)
        if used is None:
            opsets.add(domain=domain, version=version)
        elif used.version != version:
            raise popart_exception(f"expected the model's opset {used.version}, but got {version}")

    def _set_metadata(self, key: str, number: int) -> None:
        entries = self._model.metadata_props
        entry = next((x for x in entries if x.key == key), None) or entries.add(key=key)
        entry.value = str(int(number))

    def _find_node(self, outputs: Iterable[str]) -> onnx.NodeProto:
        wanted = {outputs} if isinstance(outputs, str) else set(outputs)
        node: onnx.NodeProto
        for node in self._graph.node:
            if set(node.output) == wanted:
                return node
        raise popart_exception(f"no node has exactly the outputs {sorted(wanted)}")

    def _find_attribute(self, name: str, kind: str, outputs: Iterable[str]) -> onnx.AttributeProto:
        node = self._find_node(outputs)
        attribute: onnx.AttributeProto
        for attribute in node.attribute:
            if attribute.name == name and attribute.type == getattr(onnx.AttributeProto, kind):
                return attribute
        raise popart_exception(f"the node for '{node.output[0]}' has no {kind} attribute '{name}'")

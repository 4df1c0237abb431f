"""A builder's methods for operators. Those of ONNX follow from its schemas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from ..importers.onnx.replication import COLLECTIVE_OPERATOR, COMM_GROUP, DOMAIN, REPLICA_GROUPING
from ._errors import popart_exception
from ._groups import CollectiveOperator, CommGroup, ReplicaGrouping

# The `customOp` method of a builder.
AddNode: TypeAlias = Callable[..., list[str]]
_TYPE_NAMES = {"float32": "float", "float64": "double"}


def element_type(name: str) -> int:
    """Returns ONNX's number for a type that is named as in "FLOAT", "INT32" or "float32"."""
    spelled = _TYPE_NAMES.get(name.lower(), name).upper()
    if spelled not in dict(onnx.TensorProto.DataType.items()):
        raise popart_exception(f"expected a type such as 'FLOAT' or 'INT32', but got '{name}'")
    return int(onnx.TensorProto.DataType.Value(spelled))


def tensor_proto(value: npt.ArrayLike, name: str = "") -> onnx.TensorProto:
    array = np.asarray(value)
    return onnx.numpy_helper.from_array(array.astype(array.dtype.newbyteorder("=")), name)


def _attribute_value(schema: onnx.defs.OpSchema, name: str, value: Any) -> Any:
    kinds = onnx.defs.OpSchema.AttrType
    if name == "to" and isinstance(value, str):
        return element_type(value)
    conversions: dict[Any, Callable[[Any], Any]] = {
        kinds.FLOAT: float,
        kinds.FLOATS: lambda values: list(map(float, values)),
        kinds.TENSOR: tensor_proto,
    }
    return conversions.get(schema.attributes[name].type, lambda same: same)(value)


class AiOnnx:
    """Has a method for each operator, such as `gemm(args, alpha, beta, transA, transB)`.

    As in PopART, `args` is followed by `num_outputs` if the operator may have several, by the
    required attributes and then the others, each in alphabetical order, and by `debugContext`.
    """

    def __init__(self, add_node: AddNode, version: int) -> None:
        self._add_node = add_node
        self.version = version

    def constant(self, value: npt.ArrayLike, debugContext: str = "") -> str:
        attributes = {"value": tensor_proto(value)}
        return self._add_node("Constant", self.version, "", [], 1, attributes, debugContext)[0]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        wanted = name.removeprefix("logical_")
        for found in onnx.defs.get_all_schemas():
            if found.name.lower() == wanted and onnx.defs.has(found.name, self.version):
                schema = onnx.defs.get_schema(found.name, self.version)
                return lambda *args, **kwargs: self._add(schema, args, kwargs)
        raise AttributeError(f"the builder's ONNX opset has no operator '{name}'")

    def _add(
        self, schema: onnx.defs.OpSchema, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        names = sorted(schema.attributes, key=lambda x: (not schema.attributes[x].required, x))
        counts = ["num_outputs"] * (schema.max_output > 1)
        order = ["args", *counts, *(x for x in names if x not in ("auto_pad", "num_outputs"))]
        order.append("debugContext")
        given = dict(zip(order, args, strict=False))
        allowed = {*order, *names} - given.keys()
        if (
            len(args) > len(order)
            or not allowed.issuperset(kwargs)
            or "args" not in given | dict(kwargs)
        ):
            raise TypeError(
                f"expected {schema.name.lower()}({', '.join(order)}), but got {len(args)} "
                f"arguments by position and {list(kwargs)} by name"
            )
        given.update(kwargs)
        attributes = {
            name: _attribute_value(schema, name, value)
            for name, value in given.items()
            if name in names and value is not None and np.shape(value) != (0,)
        }
        count, context = given.get("num_outputs", 1), given.get("debugContext", "")
        outputs = self._add_node(
            schema.name, self.version, "", given["args"], count, attributes, context
        )
        return outputs if counts else outputs[0]


def _collective(operator: str) -> Callable[..., str]:
    def add(
        self: "AiGraphcore",
        args: Sequence[str],
        collectiveOperator: CollectiveOperator | None = None,
        commGroup: CommGroup | ReplicaGrouping | None = None,
        debugContext: str = "",
    ) -> str:
        attributes: dict[str, Any] = {}
        if collectiveOperator is not None:
            attributes[COLLECTIVE_OPERATOR] = int(collectiveOperator)
        if isinstance(commGroup, ReplicaGrouping):
            numbers = commGroup.getNumReplicas(), commGroup.getStride(), commGroup.getGroupSize()
            attributes[REPLICA_GROUPING] = numbers
        elif isinstance(commGroup, CommGroup):
            attributes[COMM_GROUP] = [int(commGroup.type), commGroup.replicaGroupSize]
        elif commGroup is not None:
            raise TypeError(f"expected a CommGroup or a ReplicaGrouping, but got {commGroup!r}")
        return self._add_node(operator, 1, DOMAIN, args, 1, attributes, debugContext)[0]

    return add


class AiGraphcore:
    def __init__(self, add_node: AddNode) -> None:
        self._add_node = add_node

    replicatedallreduce = _collective("ReplicatedAllReduce")
    replicatedreducescatter = _collective("ReplicatedReduceScatter")

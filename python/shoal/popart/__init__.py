"""PopART's interface for inference, on top of `shoal.from_onnx`. It keeps PopART's spelling."""

# ruff: noqa: E402 (a missing package is reported before anything imports it)

from ..importers import require

require("onnx", "shoal.popart")

from ._builder import Builder, TensorInfo
from ._errors import popart_exception
from ._groups import (
    CollectiveOperator,
    CommGroup,
    CommGroupType,
    ReplicaGrouping,
    VariableRetrievalMode,
    VariableSettings,
)
from ._session import DeviceInfo, DeviceManager, InferenceSession, SessionOptions
from ._streams import (
    AnchorReturnType,
    DataFlow,
    InputSettings,
    PyStepIO,
    ReplicatedStreamMode,
)

__all__ = [
    "AnchorReturnType",
    "Builder",
    "CollectiveOperator",
    "CommGroup",
    "CommGroupType",
    "DataFlow",
    "DeviceInfo",
    "DeviceManager",
    "InferenceSession",
    "InputSettings",
    "PyStepIO",
    "ReplicaGrouping",
    "ReplicatedStreamMode",
    "SessionOptions",
    "TensorInfo",
    "VariableRetrievalMode",
    "VariableSettings",
    "popart_exception",
]

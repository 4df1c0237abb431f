"""What goes into a step and what comes out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy.typing as npt

from ..importers.onnx.graph import Array
from ._errors import popart_exception


class ReplicatedStreamMode(IntEnum):
    Broadcast = 0
    Replicate = 1


@dataclass
class InputSettings:
    replicatedStreamMode: ReplicatedStreamMode = ReplicatedStreamMode.Replicate


class AnchorReturnType:
    """Which of a step's batches an anchor holds: Final, EveryN, All or Sum."""

    def __init__(self, anchorReturnTypeString: str = "All", returnPeriod: int = 0) -> None:
        self.kind, self.period = anchorReturnTypeString.lower(), returnPeriod or 1
        if self.kind not in ("final", "everyn", "all", "sum"):
            raise popart_exception(
                f"expected Final, EveryN, All or Sum, but got '{anchorReturnTypeString}'"
            )
        if returnPeriod < 0 or (returnPeriod > 0) != (self.kind == "everyn"):
            raise popart_exception(
                "expected a positive period with EveryN and none otherwise, but got "
                f"{returnPeriod} with {anchorReturnTypeString}"
            )


class DataFlow:
    """The batches in a step, and the tensors that it returns. Those in a list default to All."""

    def __init__(
        self,
        batchesPerStep: int = 1,
        anchorTensors: Mapping[str, AnchorReturnType] | Iterable[str] = (),
        anchorReturnType: AnchorReturnType | None = None,
    ) -> None:
        if batchesPerStep < 1:
            raise popart_exception(f"expected at least 1 batch per step, but got {batchesPerStep}")
        if not isinstance(anchorTensors, Mapping):
            names = [anchorTensors] if isinstance(anchorTensors, str) else anchorTensors
            anchorTensors = dict.fromkeys(names, anchorReturnType or AnchorReturnType())
        self._batches = batchesPerStep
        self._anchors = dict(anchorTensors)
        for name, returned in self._anchors.items():
            if not isinstance(returned, AnchorReturnType):
                raise TypeError(
                    f"anchor '{name}': expected an AnchorReturnType, but got {returned!r}"
                )
            if batchesPerStep % returned.period:
                raise popart_exception(
                    f"anchor '{name}': expected a period that divides {batchesPerStep} batches, "
                    f"but got {returned.period}"
                )

    def batchesPerStep(self) -> int:
        return self._batches

    def anchors(self) -> list[str]:
        return list(self._anchors)

    def art(self, anchorId: str) -> AnchorReturnType:
        return self._anchors[anchorId]


@dataclass
class PyStepIO:
    """The arrays that a step reads, and those that it fills."""

    inputs: Mapping[str, npt.ArrayLike]
    outputs: Mapping[str, Array]

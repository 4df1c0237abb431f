"""`shoal.Mesh`: the replicas as a grid with named axes."""

import math
import operator
from dataclasses import asdict, dataclass

from ._trace.groups import ALL, NONE, Group, groups, strided


@dataclass(frozen=True, kw_only=True)
class Mesh:
    """The replica at (d, p, t) is number (d * pipeline + p) * tensor + t.

    If `tensor` is q * q, each tensor group is also a square with t = row * q + column. The axis
    "rows" then runs along a row, so its groups are the rows, and "columns" runs along a column.
    """

    data: int = 1
    pipeline: int = 1
    tensor: int = 1

    def __post_init__(self) -> None:
        for axis, size in asdict(self).items():
            if operator.index(size) < 1:
                raise ValueError(f"expected a {axis} axis of at least 1, but got {size}")

    @property
    def replicas(self) -> int:
        return self.data * self.pipeline * self.tensor

    @property
    def side(self) -> int:
        """The q of the 2-D layout."""
        side = math.isqrt(self.tensor)
        if side * side != self.tensor:
            raise ValueError(
                f"expected a tensor axis that is a square, such as {side * side} or "
                f"{(side + 1) ** 2}, for rows and columns, but got {self.tensor}"
            )
        return side

    def _stride_and_size(self, axis: str) -> tuple[int, int]:
        match axis:
            case "data":
                return self.pipeline * self.tensor, self.data
            case "pipeline":
                return self.tensor, self.pipeline
            case "tensor":
                return 1, self.tensor
            case "columns":
                return self.side, self.side
            case "rows":
                return 1, self.side
        raise ValueError(
            f"expected an axis among data, pipeline, tensor, rows and columns, but got {axis!r}"
        )

    def group(self, *axes: str) -> Group:
        """Returns the groups whose members differ only along `axes`, ranked by their numbers."""
        spans = sorted(map(self._stride_and_size, axes))
        if len(set(axes)) < len(axes) or ("tensor" in axes and {"rows", "columns"} & set(axes)):
            raise ValueError(f"expected axes that do not overlap, but got {', '.join(axes)}")
        steps = [0]
        for stride, size in spans:
            steps = [place * stride + step for place in range(size) for step in steps]
        if len(steps) in (1, self.replicas):
            return NONE if len(steps) == 1 else ALL
        if steps[-1] == steps[1] * (len(steps) - 1):
            return strided(steps[1], len(steps))
        firsts = (
            replica
            for replica in range(self.replicas)
            if all(replica // stride % size == 0 for stride, size in spans)
        )
        return groups([first + step for step in steps] for first in firsts)

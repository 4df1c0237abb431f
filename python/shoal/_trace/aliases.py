"""Which traced values would share memory in NumPy, and what in-place operators did to it.

An in-place operator changes the value that it is applied to. The program cannot change the other
views of that memory with it, so using one that the write would have reached is an error.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from .dtypes import Shape
from .locations import Location

Take: TypeAlias = Callable[[npt.NDArray[Any]], npt.NDArray[Any]]
REMEDY = "write `a = a - b` in place of `a -= b`"


class Region(Protocol):
    @property
    def is_visible(self) -> bool: ...


@dataclass(eq=False)
class Write:
    view: "View"
    location: Location
    # How often the memory had been read by then.
    reads: int
    # Set while the other branch of a `cond` is traced.
    is_hidden: bool = False


@dataclass(eq=False)
class Memory:
    """What NumPy would have allocated for one array."""

    shape: Shape
    scope: Region
    writes: list[Write] = field(default_factory=list)
    # How often it was read, by the region that the reading value belongs to.
    reads: Counter[Region] = field(default_factory=Counter)

    @cached_property
    def stand_in(self) -> npt.NDArray[Any]:
        """An array of which only the addresses count, so that NumPy says what overlaps."""
        return np.empty(self.shape, np.uint8)


class View:
    """The part of a memory that one traced value stands for."""

    def __init__(
        self, memory: Memory, base: "View | None" = None, take: Take | None = None
    ) -> None:
        """With no `base`, it is the whole memory as it was at first. With no `take`, it is some
        part of `base` that only the replicas know."""
        self.memory, self._base, self._take = memory, base, take
        self._is_exact: bool = base is None or (base._is_exact and take is not None)
        # How many of the memory's writes the value has in it.
        self.seen = len(memory.writes) if base else 0

    def part(self, take: Take | None) -> "View":
        return View(self.memory, self, take)

    @cached_property
    def _stand_in(self) -> npt.NDArray[Any]:
        if self._base is None:
            return self.memory.stand_in
        whole = self._base._stand_in
        return self._take(whole) if self._take and self._is_exact else whole

    def missed_write(self) -> Write | None:
        """Returns a write through another view that would have changed this one."""
        for write in self.memory.writes[self.seen :]:
            if not write.is_hidden and np.shares_memory(self._stand_in, write.view._stand_in):
                return write
        return None


# The functions whose results may be views of their one array.
_VIEWING = {
    *(np.reshape, np.ravel, np.expand_dims, np.squeeze, np.broadcast_to, np.flip, np.real),
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.split, np.array_split),
}
# Those whose results are arrays, and not NumPy's immutable scalars, even with no dimensions.
ALLOCATING = {np.zeros_like, np.ones_like, np.full_like, np.copy}


def same(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return array


def find_view(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, Callable[[npt.NDArray[Any]], Any]] | None:
    """Returns the operand of which NumPy's call may give views, and how it takes them."""
    if function in _VIEWING:
        rest = args[1:]
        return args[0], lambda array: function(array, *rest, **kwargs)
    if function is np.einsum and len(args) == 2:
        return args[1], partial(np.einsum, args[0])
    if function is np.imag and args[0].dtype.kind == "c":
        return args[0], same
    if function is np.astype and not kwargs.get("copy", True) and args[0].dtype == args[1]:
        return args[0], same
    return None

"""Arrays that stay on the replicas."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from .. import _native
from .._trace.dtypes import DType, Shape, describe, element_type
from .forms import Form
from .sources import Source, bytes_of

# For each replica, the number of its GPU, -1 for the host, or `_native.ELSEWHERE`.
Places: TypeAlias = tuple[int, ...]


def device_numbers(devices: Iterable[int] | None) -> list[int]:
    """Checks the value of a `devices` keyword."""
    try:
        numbers = [] if devices is None else [operator.index(device) for device in devices]
    except TypeError:
        raise TypeError(f"expected a list of GPU numbers as devices, but got {devices!r}") from None
    if devices is not None and not (numbers and all(0 <= n < 2**31 for n in numbers)):
        raise ValueError(f"expected a list of GPU numbers as devices, but got {numbers}")
    return numbers


def find_places(
    replicas: int, backend: str | None = None, devices: Iterable[int] | None = None
) -> Places:
    """Returns where a back end keeps each replica's memory, and fails if it cannot."""
    return tuple(_native.place(backend or "threads", replicas, device_numbers(devices)))


def options_for(places: Places) -> dict[str, Any]:
    """Returns the options of `compile` that give a program these places."""
    if max(places) >= 0:
        return {"backend": "nccl", "devices": [gpu for gpu in places if gpu >= 0]}
    return {"backend": "mpi"} if _native.ELSEWHERE in places else {}


def _on_host(compare: Callable[[Any, Any], Any]) -> Callable[["Resident", object], Any]:
    return lambda self, other: compare(np.asarray(self), other)


class Resident:
    """An array on the replicas. `np.asarray` copies it to the host, with this shape and dtype."""

    __slots__ = ("__weakref__", "form", "places", "storage")

    def __init__(self, storage: _native.Storage, form: Form, places: Places) -> None:
        """Arrays that have the same storage are views: giving one up gives up all."""
        self.storage = storage
        self.form = form
        self.places = places

    @property
    def shape(self) -> Shape:
        return self.form.shape

    @property
    def dtype(self) -> DType:
        return self.form.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_storage(self, storage: _native.Storage) -> Self:
        """Returns an array that is described as this one is, and holds other values."""
        return type(self)(storage, self.form, self.places)

    def view(self, dtype: npt.DTypeLike) -> "Resident":
        """Returns the same storage as another type of the same size, such as an unsigned one."""
        return Resident(self.storage, self.form.with_dtype(dtype), self.places)

    def piece(self, replica: int) -> npt.NDArray[Any]:
        """Returns a copy of what one replica holds, with its padding."""
        if not 0 <= operator.index(replica) < self.form.replicas:
            raise IndexError(f"expected a replica below {self.form.replicas}, but got {replica}")
        piece = np.empty(self.form.piece_shape, self.dtype)
        self.storage.read(operator.index(replica), bytes_of(piece))
        return piece

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the replicas cannot come to the host without a copy")
        whole = np.zeros(self.shape, self.dtype)
        self.form.layout.gather(self.storage, bytes_of(whole))
        return whole if dtype is None else whole.astype(dtype, copy=False)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def item(self) -> Any:
        """Returns the only element as a Python number."""
        return np.asarray(self).item()

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    __eq__, __ne__ = _on_host(operator.eq), _on_host(operator.ne)
    __lt__, __le__ = _on_host(operator.lt), _on_host(operator.le)
    __gt__, __ge__ = _on_host(operator.gt), _on_host(operator.ge)

    def __format__(self, specification: str) -> str:
        return format(np.asarray(self), specification) if specification else str(self)

    def __copy__(self) -> Self:
        return self.with_storage(self.storage.copy())

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> Any:
        raise TypeError("an array on the replicas cannot be pickled; use np.asarray or shoal.save")

    def __repr__(self) -> str:
        state = ", given up" if self.storage.is_given_up else ""
        return f"Resident({describe(self.shape, self.dtype)}, replicas={self.form.replicas}{state})"


def check_dtype(found: DType, expected: DType) -> None:
    """Integers are signless, so only their size must match."""
    if found != expected and element_type(found) != element_type(expected):
        raise TypeError(f"expected the dtype {expected}, but got {found}")


def check_source(whole: Source, form: Form) -> Source:
    check_dtype(whole.dtype, form.dtype)
    if whole.shape != form.shape:
        raise ValueError(
            f"expected the shape {form.shape}, but got {whole.shape}; {form.layout.explanation}"
        )
    return whole


def scatter(whole: Source, form: Form, places: Places) -> Resident:
    """Gives each replica its piece of an array that has the shape `form.shape`."""
    return Resident(form.layout.scatter(check_source(whole, form).data, places), form, places)


def assemble(pieces: Sequence[Source], form: Form, places: Places) -> Resident:
    """Gives each replica one of `pieces`, which have the shape `form.piece_shape`."""
    if len(pieces) != form.replicas:
        raise ValueError(f"expected {form.replicas} pieces, but got {len(pieces)}")
    for piece in pieces:
        check_dtype(piece.dtype, form.dtype)
        if piece.shape != form.piece_shape:
            raise ValueError(f"expected pieces of shape {form.piece_shape}, but got {piece.shape}")
    return Resident(form.layout.assemble([piece.data for piece in pieces], places), form, places)


def memory_used() -> int:
    """Returns the bytes that live arrays take on all replicas together, padding included."""
    return _native.memory_used()

"""A StableHLO program as plain Python objects, with calls inlined and tuples taken apart."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from shoal._trace import Cut, DType, Layout, Location, Shape

# How a whole tensor lies on the replicas. With no cuts, each has all of it.
Sharding: TypeAlias = tuple[Cut, ...]
# The name of a composite op.
ASSUME_SHARED = "shoal.assume_shared"


class Algorithm(NamedTuple):
    """The element types that a product rounds its operands to, and that of its sum."""

    left: str
    right: str
    total: str


class Accuracy(NamedTuple):
    """The error that a function may have. `mode` is DEFAULT, HIGHEST or TOLERANCE."""

    mode: str = "DEFAULT"
    rtol: float = 0
    ulps: int = 0


@dataclass(eq=False, slots=True)
class Value:
    shape: Shape
    dtype: DType
    producer: "Op | None" = None


@dataclass(eq=False, slots=True)
class Region:
    arguments: list[Value]
    ops: list["Op"]
    results: list[Value]

    def walk(self) -> Iterator["Op"]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(eq=False, slots=True)
class Op:
    # Without `stablehlo.`; ops of other dialects keep their prefix.
    name: str
    operands: list[Value]
    results: list[Value]
    location: Location
    # The fields of dimension numbers and of channel handles are attributes here too.
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)

    def __post_init__(self) -> None:
        for result in self.results:
            result.producer = self

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def shape(self) -> Shape:
        return self.results[0].shape

    @property
    def dtype(self) -> DType:
        return self.results[0].dtype


@dataclass
class Port:
    """An argument or a result of the program."""

    name: str
    # None where the module does not say.
    sharding: Sharding | None = None
    is_donated: bool = False
    # The user's annotation, in a module that is written for one process.
    layout: Layout = field(default_factory=Layout)


@dataclass
class Graph:
    body: Region
    arguments: list[Port]
    results: list[Port]
    location: Location
    # The process grid that the module names.
    replicas: int
    partitions: int


def made_by(value: Value, name: str) -> Op | None:
    return value.producer if value.producer and value.producer.name == name else None


def known_integer(value: Value) -> int | None:
    op = made_by(value, "constant")
    return int(op["value"]) if op and not value.shape and value.dtype.kind in "iu" else None


def along_axes(
    sizes: Mapping[str, int], axes: Sequence[str], devices: Sequence[int] = ()
) -> list[list[int]]:
    """Returns the groups of a mesh's devices that differ only along `axes`."""
    grid = np.reshape(devices or range(math.prod(sizes.values())), list(sizes.values()))
    grid = np.moveaxis(grid, [list(sizes).index(axis) for axis in axes], range(-len(axes), 0))
    return list(grid.reshape(-1, math.prod(sizes[axis] for axis in axes)).tolist())

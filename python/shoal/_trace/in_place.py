"""Keeps each traced value's place in memory, through views, reads and in-place operators."""

from dataclasses import replace
from typing import TypeVar

from .aliases import REMEDY, Memory, Take, View, Write, same
from .dtypes import describe, family
from .locations import blame, here
from .scope import Value, current

AnyValue = TypeVar("AnyValue", bound=Value)


def is_array(x: Value) -> bool:
    """Whether NumPy could change it in place, as it cannot a scalar or a Python number."""
    return bool(x.shape or x.place)


def locate(x: Value) -> View:
    """Returns its place in memory. From then on it is an array, even with no dimensions."""
    x.place = x.place or View(Memory(x.shape, x.scope))
    return x.place


def as_view(base: Value, x: AnyValue, take: Take | None = same) -> AnyValue:
    """Returns `x` as the part of `base` that `take` picks."""
    x = replace(x)
    if is_array(base) and (x.shape or take is same):
        x.place = locate(base).part(take)
    return x


def read(x: Value) -> None:
    """Refuses a value that NumPy would have changed through another."""
    if not x.place:
        return
    x.place.memory.reads[x.scope] += 1
    if missed := x.place.missed_write():
        message = (
            f"{x} was changed in place at {missed.location}, through another view of it or in an "
            f"inner function, which a traced value cannot follow; {REMEDY}, and use the new value"
        )
        raise blame(RuntimeError(message), here())


def check_fits(x: Value, result: Value) -> None:
    """An in-place operator keeps the shape and the dtype of `x`."""
    kinds = "buifc"
    narrows = kinds.index(family(result.dtype)) > kinds.index(family(x.dtype))
    if narrows or result.shape != x.shape:
        raise (TypeError if narrows else ValueError)(
            f"expected a result that fits {describe(x.shape, x.dtype)} in place, but got "
            f"{describe(result.shape, result.dtype)}; {REMEDY}"
        )


def write(x: AnyValue, result: AnyValue) -> AnyValue:
    """Finishes an in-place operator on `x`."""
    view = locate(x)
    change = Write(view, here(), view.memory.reads.total())
    view.memory.writes.append(change)
    current().trace.writes.append(change)
    # An outer value cannot take a name from in here, and one with no dimensions may stand for a
    # scalar on the host. Both stay behind, and refuse to be used.
    written = x if x.scope is current() and x.shape else result
    written.name, written.place = result.name, view.part(same)
    return written

"""Traces and compiles an operation on tiles, once for each kind of operands."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

from .._core.resident import Places, options_for
from .._jit import Compiled
from .._trace import Argument, Result, trace
from .._trace.dtypes import DType
from .tiles import Tile
from .tiling import Tiling


class Kind(NamedTuple):
    """What a program depends on of an operand. A scalar's value is not part of it."""

    tiling: Tiling
    dtype: DType
    weak: bool = False


class Step(NamedTuple):
    compiled: Compiled
    returns_tuple: bool


@lru_cache(maxsize=512)
def compile_step(
    function: Callable[..., Any],
    kinds: tuple[Kind | None, ...],
    keywords: tuple[tuple[str, Hashable], ...],
    places: Places,
) -> Step:
    """Compiles `function(*tiles, **keywords)`. An operand of no kind is passed as None."""
    arguments = [
        Argument(f"operand{n}", kind.tiling.tile, kind.dtype, kind.tiling.layout, kind.weak)
        for n, kind in enumerate(kinds)
        if kind
    ]
    returns_tuple = False

    def body(*values: Any) -> list[Result]:
        nonlocal returns_tuple
        given = iter(values)
        returned = function(*(k and Tile(next(given), k.tiling) for k in kinds), **dict(keywords))
        returns_tuple = isinstance(returned, list)
        tiles = returned if returns_tuple else [returned]
        return [Result("result", x.value, x.tiling.layout) for x in tiles]

    module = trace(body, arguments, len(places))
    return Step(Compiled(module, **options_for(places)), returns_tuple)

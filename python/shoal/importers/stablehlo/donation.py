"""Finds the result that takes the place of each donated argument, which so becomes state."""

from collections.abc import Iterator

from .graph import Graph, Value
from .ops.elementwise import ELEMENTWISE

# An optimizer's update is a few ops away from the value that it replaces.
_MAX_DISTANCE = 8


def _ancestors(value: Value) -> Iterator[tuple[int, Value]]:
    """Yields what `value` is computed from element by element, with the number of ops between."""
    level = [value]
    for distance in range(_MAX_DISTANCE):
        yield from ((distance, x) for x in level)
        steps = (x.producer for x in level if x.producer)
        passing = (op for op in steps if op.name in ELEMENTWISE or len(op.operands) == 1)
        level = list(dict.fromkeys(x for op in passing for x in op.operands))


def pair_donated(graph: Graph) -> dict[int, int]:
    """Returns the argument that each result updates, for those results that update one.

    Any pairing of equal types and layouts is correct, and JAX's goes by their order. But only a
    value's own update can run in place or be sharded, so those are paired first.
    """
    body = graph.body
    donors = {x: n for n, x in enumerate(body.arguments) if graph.arguments[n].is_donated}
    takes = [(x.shape, x.dtype, graph.arguments[n].sharding) for n, x in enumerate(body.arguments)]
    gives = [(x.shape, x.dtype, graph.results[n].sharding) for n, x in enumerate(body.results)]
    related = sorted(
        (distance, result, donors[x])
        for result, value in enumerate(body.results if donors else ())
        for distance, x in _ancestors(value)
        if x in donors
    )
    updates: dict[int, int] = {}
    free = dict.fromkeys(donors.values())
    for _, result, argument in related:
        if result not in updates and argument in free and takes[argument] == gives[result]:
            updates[result] = argument
            del free[argument]
    for result in (n for n in range(len(gives)) if n not in updates):
        if (found := next((n for n in free if takes[n] == gives[result]), None)) is not None:
            updates[result] = found
            del free[found]
    return updates

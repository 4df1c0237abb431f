"""From a graph to Shoal's IR, and to a function that runs it."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from shoal._core.resident import Resident
from shoal._jit import Compiled
from shoal._native import Error
from shoal._trace import Argument, Layout, Module, Result, Traced, located, trace
from shoal._trace.binding import broadcast_layouts
from shoal._trace.groups import ALL
from shoal._trace.trees import flatten

from .donation import pair_donated
from .evaluator import Evaluator
from .graph import Graph, Port
from .partitioning import USE_SHARD_MAP, is_global, localize
from .rewrites import rewrite

Layouts: TypeAlias = Layout | Sequence[Layout | None] | None
_MAX_PROCESSES = 65536


def _agreed(keyword: str, given: int | None, named: int, graph: Graph) -> int:
    """A module that says 1 was written with no grid in mind, and so fits any."""
    if given is None:
        return named
    if operator.index(given) < 1:
        raise ValueError(f"expected {keyword} to be at least 1, but got {given}")
    if named not in (1, given):
        raise Error(
            f"{graph.location}: expected {keyword}={named}, as in the module, but got {given}"
        )
    return operator.index(given)


def _set_grid(graph: Graph, replicas: int | None, partitions: int | None, on_whole: bool) -> None:
    meshes = {op["devices"] for op in graph.body.walk() if "devices" in op.attributes}
    graph.partitions = max({graph.partitions, *meshes})
    count = graph.replicas * graph.partitions
    if on_whole and not meshes and max(count, replicas or 1, partitions or 1) > 1:
        raise Error(f"{graph.location}: this leaves its partitioning to XLA; {USE_SHARD_MAP}")
    if on_whole and (graph.replicas > 1 or meshes - {count}):
        raise Error(
            f"{graph.location}: expected every shard_map to span all {count} devices, but got "
            f"meshes of {sorted(meshes)}"
        )
    if partitions is None and replicas == count:
        return
    if on_whole and {replicas or 1, partitions or count} - {1, count}:
        raise Error(
            f"{graph.location}: expected {count} replicas, one for each device of the mesh, but "
            f"got {(replicas or 1) * (partitions or 1)}"
        )
    if not on_whole:
        graph.replicas = _agreed("replicas", replicas, graph.replicas, graph)
        graph.partitions = _agreed("partitions", partitions, graph.partitions, graph)


def annotate_ports(graph: Graph, inputs: Layouts, outputs: Layouts) -> None:
    """Takes a layout for all arguments or results, or a list with one for each."""
    if (inputs or outputs) and is_global(graph):
        raise TypeError("expected no `inputs` or `outputs`, as this module has its own shardings")
    ends = ("inputs", inputs, graph.arguments), ("outputs", outputs, graph.results)
    for name, layouts, ports in ends:
        for part in broadcast_layouts(layouts, ports, name):
            for port in flatten(part.tree)[0]:
                port.layout, port.is_donated = part.layout, port.is_donated or part.layout.is_state


def to_module(
    graph: Graph,
    replicas: int | None = None,
    partitions: int | None = None,
    *,
    on_whole: bool = False,
    is_self_contained: bool = False,
) -> Module:
    """Traces `graph`. With `on_whole` it takes whole tensors, even if nothing in it says so."""
    on_whole = on_whole or is_global(graph)
    _set_grid(graph, replicas, partitions, on_whole)
    count = graph.replicas * graph.partitions
    if not 1 <= count <= _MAX_PROCESSES or graph.replicas < 1:
        raise Error(
            f"{graph.location}: expected at most {_MAX_PROCESSES} processes, and at least one, but "
            f"got {graph.replicas} replicas of {graph.partitions} partitions"
        )
    localize(graph, count)
    rewrite(graph)
    updates = pair_donated(graph)
    for n, port in enumerate(graph.arguments):
        if port.layout.is_state and n not in updates.values():
            raise TypeError(f"expected a result of the type of the state '{port.name}'")

    def layout(port: Port) -> Layout:
        if not on_whole:
            return port.layout
        return Layout(cuts=port.sharding) if port.sharding else Layout(ALL)

    def run(*traced: Traced) -> list[Result]:
        evaluator = Evaluator(graph.replicas, graph.partitions, is_self_contained)
        views, results = evaluator.run(graph.body, traced), []
        for n, (port, x) in enumerate(zip(graph.results, graph.body.results, strict=True)):
            with located(x.producer.location if x.producer else graph.location):
                kept = layout(graph.arguments[updates[n]] if n in updates else port)
                results.append(Result(port.name, views[n].value, kept, updates.get(n)))
        return results

    arguments = [
        Argument(port.name, x.shape, x.dtype, layout(port).for_piece(x.shape, count))
        for port, x in zip(graph.arguments, graph.body.arguments, strict=True)
    ]
    return trace(run, arguments, count, location=graph.location)


class Imported(Compiled):
    """What `shoal.from_stablehlo` returns. A call takes one step, as that of a `Program` does."""

    def __init__(self, graph: Graph, module: Module, options: dict[str, Any]) -> None:
        super().__init__(module, **options)
        self._names = [port.name for port in graph.arguments]
        self.text = module.text

    @property
    def report(self) -> dict[str, Any]:
        """The memory and the calls of one step."""
        return self.program.report

    def run(self, values: Sequence[Any]) -> list[Resident]:
        """Takes one step, with a flat list of arguments and of results."""
        if len(values) != len(self._names):
            names = ", ".join(self._names)
            raise TypeError(f"expected the arguments ({names}), but got {len(values)} values")
        return super().run(values)

    def __call__(self, *values: Any) -> Any:
        results = self.run(values)
        return results[0] if len(results) == 1 else tuple(results)

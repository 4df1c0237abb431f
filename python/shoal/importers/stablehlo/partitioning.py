"""Turns a program on whole tensors, with `shard_map`s in it, into what one replica runs.

Outside a `shard_map`, every replica repeats the work on tensors that are whole. Work on tensors
that are split is done piece by piece, if that leaves no choice of layout, and is otherwise refused.
"""

import math
from collections import defaultdict
from dataclasses import replace

from shoal._native import Error
from shoal._trace import Cut, Location, Shape
from shoal._trace.axes import resized

from .evaluator import kind_of
from .graph import Graph, Op, Region, Sharding, Value, made_by
from .ops.elementwise import ELEMENTWISE

MANUAL, CONSTRAINT = "sdy.manual_computation", "sdy.sharding_constraint"
USE_SHARD_MAP = "Shoal does not partition programs, so write this with jax.shard_map"
_SAME_RANK = {*ELEMENTWISE, "concatenate", "dynamic_slice", "dynamic_update_slice", "slice"}


def _is_plain_reduce(op: Op) -> bool:
    """Whether `op` is a reduction that can start afresh on each replica."""
    if op.name != "reduce" or not (kind := kind_of(op)):
        return False
    start, neutral = made_by(op.operands[1], "constant"), {"add": 0, "mul": 1}.get(kind)
    return neutral is None or bool(start and start["value"] == neutral)


def _moves_along(op: Op, dim: int) -> bool:
    if op.name == "pad":
        return any(
            op[key][dim] for key in ("edge_padding_low", "edge_padding_high", "interior_padding")
        )
    if op.name == "sort":
        return bool(dim == op.attributes.get("dimension", -1) % len(op.shape))
    return dim in op["dimensions"]


def _untouched(op: Op) -> dict[int, int]:
    """Maps the operands' dimensions along which `op` works element by element to the result's."""
    shape = op.operands[0].shape if op.operands else ()
    if op.name in _SAME_RANK:
        shapes = {op.shape, *(x.shape for x in op.operands if x.shape)}
        return {n: n for n in range(len(op.shape)) if len({x[n] for x in shapes}) == 1}
    if op.name in ("pad", "reverse", "sort"):
        return {n: n for n in range(len(shape)) if not _moves_along(op, n)}
    if op.name == "transpose":
        return {dim: n for n, dim in enumerate(op["permutation"])}
    if op.name == "broadcast_in_dim":
        return {
            n: to for n, to in enumerate(op["broadcast_dimensions"]) if shape[n] == op.shape[to]
        }
    if op.name == "reshape":
        places = {(math.prod(op.shape[:n]), size): n for n, size in enumerate(op.shape)}
        keys = ((math.prod(shape[:n]), size) for n, size in enumerate(shape))
        return {n: places[key] for n, key in enumerate(keys) if key in places}
    if op.name == "reduce":
        kept = (n for n in range(len(shape)) if n not in op["dimensions"])
        return {dim: n for n, dim in enumerate(kept)}
    return {}


def _guess_shardings(body: Region) -> dict[Value, Sharding]:
    """Gives a value the sharding that all its elementwise relatives are asked to have."""
    parents: dict[Value, Value] = {}
    requests: list[tuple[Value, Sharding]] = []

    def root(x: Value) -> Value:
        while (parent := parents.setdefault(x, x)) is not x:
            parents[x] = parents[parent]
            x = parent
        return x

    def relate(*values: Value) -> None:
        # What is made from nothing fits any layout, and may serve several.
        real = [x for x in values if x.shape and not (x.producer and _is_filler(x.producer))]
        for x in real[1:]:
            parents[root(x)] = root(real[0])

    def visit(region: Region) -> None:
        for op in region.ops:
            if op.name == MANUAL:
                specs = [*op["in_shardings"], *op["out_shardings"]]
                requests.extend(zip([*op.operands, *op.results], specs, strict=True))
                continue
            if op.name == CONSTRAINT and op["sharding"] is not None:
                requests.extend((x, op["sharding"]) for x in (*op.operands, *op.results))
            elif op.name in (*ELEMENTWISE, CONSTRAINT):
                relate(*op.operands, *op.results)
            elif op.name in ("while", "optimization_barrier"):
                ends = [*(x.arguments for x in op.regions), *(x.results for x in op.regions[1:])]
                for values in zip(op.operands, op.results, *ends, strict=True):
                    relate(*values)
            elif not _is_plain_reduce(op):
                requests.extend((x, ()) for x in op.operands)
            for inner in op.regions:
                visit(inner)

    visit(body)
    asked: dict[Value, set[Sharding]] = defaultdict(set)
    for value, sharding in requests:
        asked[root(value)].add(sharding)
    return {x: next(iter(found)) for x in list(parents) if len(found := asked[root(x)]) == 1}


def _is_filler(op: Op) -> bool:
    return op.name in ("constant", "iota", "broadcast_in_dim")


class _Localizer:
    def __init__(self, body: Region, count: int) -> None:
        self.count = count
        self.guesses = _guess_shardings(body)
        # For each value of the whole program, what one replica has of it, and which part that is.
        self.pieces: dict[Value, Value] = {}
        self.shardings: dict[Value, Sharding] = {}

    def _piece_shape(self, shape: Shape, sharding: Sharding, at: Location) -> Shape:
        for dim, over, _ in sharding:
            if shape[dim] % (count := over.size(self.count)):
                raise Error(
                    f"{at}: expected a size that {count} devices divide, but got {shape[dim]}"
                )
            shape = resized(shape, dim, shape[dim] // count)
        return shape

    def define(self, whole: Value, sharding: Sharding, at: Location) -> Value:
        return self._bind(
            whole, Value(self._piece_shape(whole.shape, sharding, at), whole.dtype), sharding
        )

    def _bind(self, whole: Value, piece: Value, sharding: Sharding) -> Value:
        self.pieces[whole], self.shardings[whole] = piece, sharding
        return piece

    def moved(self, whole: Value, sharding: Sharding, ops: list[Op], at: Location) -> Value:
        """Returns the piece of `whole` that `sharding` gives a replica."""
        piece, now = self.pieces[whole], self.shardings[whole]
        for cut in (cut for cut in now if cut not in sharding):
            result = Value(resized(piece.shape, cut.dim, whole.shape[cut.dim]), piece.dtype)
            ops.append(Op("shoal.all_gather", [piece], [piece := result], at, {"cut": cut}))
        for cut in (cut for cut in sharding if cut not in now):
            result = Value(self._piece_shape(piece.shape, (cut,), at), piece.dtype)
            ops.append(Op("shoal.slice", [piece], [piece := result], at, {"cut": cut}))
        return piece

    def convert(self, region: Region, ops: list[Op]) -> list[Op]:
        """Appends the region's ops, as a replica runs them, to `ops`."""
        for op in region.ops:
            if op.name == MANUAL:
                self._manual(op, ops)
            elif op.name == CONSTRAINT:
                (x,), asked = op.operands, op["sharding"]
                sharding = self.shardings[x] if asked is None else asked
                self._bind(op.results[0], self.moved(x, sharding, ops, op.location), sharding)
            elif op.name in ("while", "optimization_barrier"):
                self._carrying(op, ops)
            else:
                self._computing(op, ops)
        return ops

    def _manual(self, op: Op, ops: list[Op]) -> None:
        (body,) = op.regions
        for x, inner, spec in zip(op.operands, body.arguments, op["in_shardings"], strict=True):
            self._bind(inner, self.moved(x, spec, ops, op.location), ())
        self.convert(body, ops)
        for x, inner, spec in zip(op.results, body.results, op["out_shardings"], strict=True):
            self._bind(x, self.pieces[inner], spec)

    def _region(
        self, region: Region, takes: list[Sharding], gives: list[Sharding], at: Location
    ) -> Region:
        """An empty `gives` is filled with the shardings that the results turn out to have."""
        arguments = [self.define(*pair, at) for pair in zip(region.arguments, takes, strict=True)]
        ops = self.convert(region, [])
        gives[:] = gives or [self.shardings[x] for x in region.results]
        results = [self.moved(*pair, ops, at) for pair in zip(region.results, gives, strict=True)]
        return Region(arguments, ops, results)

    def _carrying(self, op: Op, ops: list[Op]) -> None:
        at, pairs = op.location, zip(op.operands, op.results, strict=True)
        kept = [self.shardings[x] or self.guesses.get(result, ()) for x, result in pairs]
        operands = [self.moved(*pair, ops, at) for pair in zip(op.operands, kept, strict=True)]
        regions = [
            self._region(x, kept, gives, at)
            for x, gives in zip(op.regions, ([], kept), strict=False)
        ]
        results = [self.define(*pair, at) for pair in zip(op.results, kept, strict=True)]
        ops.append(replace(op, operands=operands, results=results, regions=regions))

    def _computing(self, op: Op, ops: list[Op]) -> None:
        at = op.location
        cuts = max((self.shardings[x] for x in op.operands), key=len, default=())
        dims = _untouched(op) if cuts else {}
        summed = [cut for cut in cuts if cut.dim not in dims]
        agree = all(set(self.shardings[x]) <= set(cuts) for x in op.operands)
        if not agree or (summed and not _is_plain_reduce(op)):
            how = (
                f"is split along dimension {summed[0].dim}" if agree else "is split unlike another"
            )
            raise Error(
                f"{at}: an operand of {op.name} {how}, which leaves the partitioning to XLA; "
                f"{USE_SHARD_MAP}"
            )
        operands = [self.moved(x, cuts if x.shape else (), ops, at) for x in op.operands]
        gives: list[Sharding] = []
        regions = [
            self._region(x, [()] * len(x.arguments), gives if op.name in ("case", "if") else [], at)
            for x in op.regions
        ]
        kept = (Cut(dims[cut.dim], cut.over) for cut in cuts if cut.dim in dims)
        gives = gives or [tuple(sorted(kept, key=lambda cut: cut.dim))] * len(op.results)
        results = [self.define(*pair, at) for pair in zip(op.results, gives, strict=True)]
        ops.append(replace(op, operands=operands, results=results, regions=regions))
        for cut in summed:
            part, attributes = self.pieces[op.results[0]], {"kind": kind_of(op), "over": cut.over}
            total = self.define(op.results[0], gives[0], at)
            ops.append(Op("shoal.all_reduce", [part], [total], at, attributes))


def is_global(graph: Graph) -> bool:
    """Whether the program is written on whole tensors, and not for one process."""
    ports = (*graph.arguments, *graph.results)
    return any(x.sharding is not None for x in ports) or any(
        op.name == MANUAL or op.attributes.get("sharding") for op in graph.body.walk()
    )


def localize(graph: Graph, count: int) -> None:
    """Leaves `graph` with the ops of one of `count` replicas, and a sharding on every port."""
    body, at = graph.body, graph.location
    localizer = _Localizer(body, count)
    arguments, results = [], []
    for port, x in zip(graph.arguments, body.arguments, strict=True):
        port.sharding = localizer.guesses.get(x, ()) if port.sharding is None else port.sharding
        arguments.append(localizer.define(x, port.sharding, at))
    ops = localizer.convert(body, [])
    for port, x in zip(graph.results, body.results, strict=True):
        port.sharding = localizer.shardings[x] if port.sharding is None else port.sharding
        results.append(localizer.moved(x, port.sharding, ops, at))
    graph.body = Region(arguments, ops, results)

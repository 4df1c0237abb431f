"""Undoes two detours in what JAX emits."""

from collections import Counter

from .graph import Graph, Op, Value, known_integer


def _fold_transpose(op: Op, uses: Counter[Value]) -> None:
    """Lets a product write its result transposed, as most gradients of weights are wanted."""
    (x,), order = op.operands, op["permutation"]
    product = x.producer
    if not product or product.name != "dot_general" or uses[x] > 1:
        return
    # A matmul needs its rows or its columns to be contiguous.
    if order and order[-1] >= len(product["lhs_batching_dimensions"]):
        product.attributes["permutation"], x.shape = order, op.shape
        op.name = "reshape"


def _fold_digit(op: Op, graph: Graph) -> None:
    """Makes `id / stride % size`, which is `axis_index`, a rank within a group.

    The compiler then knows on which replicas it is equal.
    """
    source, number = op.operands[0].producer, known_integer(op.operands[1])
    if not source or source.name not in ("replica_id", "partition_id") or not number:
        return
    count = graph.replicas if source.name == "replica_id" else graph.partitions
    stride, size = source.attributes.get("stride", 1), source.attributes.get("size", count)
    if size % number == 0:
        stride, size = (
            (stride * number, size // number) if op.name == "divide" else (stride, number)
        )
        op.name, op.operands, op.attributes = source.name, [], {"stride": stride, "size": size}


def rewrite(graph: Graph) -> None:
    ops = list(graph.body.walk())
    regions = [graph.body, *(region for op in ops for region in op.regions)]
    uses = Counter(x for op in ops for x in op.operands)
    uses.update(x for region in regions for x in region.results)
    for op in ops:
        if op.name == "transpose":
            _fold_transpose(op, uses)
        elif op.name in ("divide", "remainder"):
            _fold_digit(op, graph)

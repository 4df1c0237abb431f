"""Checking that a model which is run on pieces of a batch does not use the batch's length.

The compiler proves that rows do not mix. It cannot see where a constant came from, since shapes
are worked out while tracing. So the model is traced for the whole batch too, and the two compared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shoal._native import Error
from shoal._trace import Argument, Cut, Layout, Location, Traced, located

from .graph import Input, Node
from .inputs import is_symbol
from .operators import OPERATORS
from .operators.registry import Tensor

_REMEDY = (
    "so the pieces would not give the whole batch's answer; annotate the inputs with "
    "shoal.shared(), or split them along another axis"
)


def whole_batch(
    declared: Sequence[Input], inputs: Sequence[Argument], replicas: int
) -> list[Argument]:
    """Returns the inputs with each piece as long as the whole, if the model leaves that open."""
    lengths: dict[object, int] = {}
    symbols = []
    for x, argument in zip(declared, inputs, strict=True):
        dims = x.dims or (None,) * len(argument.shape)
        symbols.append(
            [d if isinstance(d, int) or is_symbol(d) else (x.name, n) for n, d in enumerate(dims)]
        )
        for dim, over, size in reversed(argument.layout.cuts):
            if over.size(replicas) > 1:
                lengths[symbols[-1][dim]] = max(size or 0, 2)
    if any(isinstance(symbol, int) for symbol in lengths):
        return list(inputs)
    longer = []
    for argument, own in zip(inputs, symbols, strict=True):
        shape = tuple(map(lengths.get, own, argument.shape))
        layout = replace(argument.layout, cuts=tuple(Cut(*c[:2]) for c in argument.layout.cuts))
        longer.append(replace(argument, shape=shape, layout=layout.for_piece(shape, replicas)))
    return longer


def _changed_axes(piece: Tensor, whole: Tensor) -> list[int]:
    return [n for n, size in enumerate(piece.shape) if whole.shape[n : n + 1] != (size,)]


def _is_alike(piece: Tensor, whole: Tensor) -> bool:
    """Whether two known arrays differ only in how often they repeat a row."""
    if isinstance(whole, Traced) or piece.ndim != whole.ndim:
        return False
    axes = _changed_axes(piece, whole)
    row = piece[tuple(slice(1 if n in axes else None) for n in range(piece.ndim))]
    return bool(row.size or not whole.size) and all(
        ((x == row) | ((x != x) & (row != row))).all() for x in (piece, whole) if x.size
    )


def _uses_length(node: Node, piece: Mapping[str, Tensor], whole: Mapping[str, Tensor]) -> bool:
    if (
        node.operator == "Trilu"
        and piece[node.inputs[0]].shape[-2:] != whole[node.inputs[0]].shape[-2:]
    ):
        return True
    changed = {
        name
        for name in node.reads()
        if not isinstance(piece[name], Traced) and not _is_alike(piece[name], whole[name])
    }
    if not changed or not node.inputs:
        return bool(changed)
    data = node.inputs[0]
    # Sizes and indices may follow the batch's length where they are applied to the batch.
    if node.operator in ("Expand", "Tile") or (
        data and data not in changed and _changed_axes(piece[data], whole[data])
    ):
        sizes = OPERATORS[node.operator].known_positions if node.operator in OPERATORS else {}
        places = [1] if node.operator.startswith("Gather") else sizes
        changed -= {name for n, name in enumerate(node.inputs) if n in places}
    return bool(changed)


def check_length_is_unused(
    nodes: Sequence[Node],
    inputs: Sequence[Argument],
    outputs: Mapping[str, Layout],
    piece: Mapping[str, Tensor],
    whole: Mapping[str, Tensor],
    replicas: int,
) -> None:
    """Compares the tensors of a trace for a piece of the inputs, and for the whole."""
    axes = len({cut.over for x in inputs for cut in x.layout.cuts})
    for node in nodes:
        traced = [name for name in node.outputs if name and isinstance(piece[name], Traced)]
        if traced and (
            _uses_length(node, piece, whole)
            or any(len(_changed_axes(piece[name], whole[name])) > axes for name in traced)
        ):
            with located(node.location):
                raise Error(f"it depends on the length of an axis that is split, {_REMEDY}")
    lengths = {
        (piece[x.name].shape[cut.dim], whole[x.name].shape[cut.dim])
        for x in inputs
        for cut in x.layout.cuts
    }
    for name, layout in outputs.items():
        own, full = piece[name], whole[name]
        with located(Location(f"output '{name}'")):
            if not isinstance(own, Traced) and not _is_alike(own, full):
                raise Error(f"it depends on the length of an axis that is split, {_REMEDY}")
            for dim, over, _ in layout.cuts:
                if over.size(replicas) > 1 and not any(
                    own.shape[dim] * long == full.shape[dim] * short for short, long in lengths
                ):
                    raise Error(f"its axis {dim} does not grow with the batch, {_REMEDY}")

"""Annotations that say how an argument or a result lies on the replicas.

They spell the IR's `shoal.shared` and `shoal.split`, for any shape and number of replicas.
"""

import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .axes import one_axis
from .dtypes import Shape
from .groups import ALL, Group, Over, groups
from .trees import Tree


class Cut(NamedTuple):
    dim: int
    over: Group
    # The length of the dimension before the cut; None until a shape tells it.
    size: int | None = None


@dataclass(frozen=True)
class Layout:
    """With no fields set, each replica has a value of its own. `a | b` combines two of them."""

    shared: Group | None = None
    cuts: tuple[Cut, ...] = ()
    is_state: bool = False

    def __or__(self, other: "Layout") -> "Layout":
        if self.shared and other.shared:
            raise ValueError(
                f"expected shoal.shared once, but got {self.shared} and {other.shared}"
            )
        shared = self.shared or other.shared
        return Layout(shared, self.cuts + other.cuts, self.is_state or other.is_state)

    def for_host_shape(self, shape: Shape, replicas: int) -> tuple["Layout", Shape]:
        """Fits the layout to an array on the host, and returns it with one replica's shape."""
        if not self.cuts:
            entries = len(self.shared.members(replicas)) if self.shared else replicas
            if self.shared and entries == 1:
                return self, shape
            if shape[:1] != (entries,):
                each = f"group of {self.shared}" if self.shared else "replica"
                raise ValueError(
                    f"expected a leading axis of {entries}, with an entry for each {each}, but got "
                    f"the shape {shape}; annotate it with shoal.shared() to give all replicas the "
                    "whole array, or shoal.split(dim) to give each a piece"
                )
            return self, shape[1:]
        piece, cuts = list(shape), []
        for cut in self.cuts:
            dim = one_axis(cut.dim, len(shape))
            if cut.size not in (None, piece[dim]):
                raise ValueError(f"expected {cut.size} along axis {dim}, but got {piece[dim]}")
            cuts.append(Cut(dim, cut.over, piece[dim]))
            piece[dim] = -(-piece[dim] // cut.over.size(replicas))
        return replace(self, cuts=tuple(cuts)), tuple(piece)

    def for_piece(self, shape: Shape, replicas: int) -> "Layout":
        """Fits the layout to what one replica holds."""
        if self.shared:
            self.shared.members(replicas)
        whole, cuts = list(shape), []
        for cut in reversed(self.cuts):
            dim = one_axis(cut.dim, len(shape))
            whole[dim] = joined_size(whole[dim], cut.over.size(replicas), cut.size)
            cuts.append(Cut(dim, cut.over, whole[dim]))
        return replace(self, cuts=tuple(reversed(cuts)))

    def attributes(self) -> list[str]:
        """Returns the MLIR attributes of a layout that is fitted."""
        cuts = ", ".join(f"#shoal.cut<dim {c.dim} of {c.size} over {c.over}>" for c in self.cuts)
        shared = [f"shoal.shared = #shoal.group{self.shared}"] if self.shared else []
        return shared + ([f"shoal.split = [{cuts}]"] if cuts else [])


def joined_size(piece: int, count: int, wanted: int | None) -> int:
    """Returns the size of `count` pieces together, less the padding that `wanted` drops."""
    if wanted is None:
        return piece * count
    if wanted < 0 or -(-wanted // count) != piece:
        raise ValueError(
            f"expected a size from {max(count * (piece - 1) + 1, 0)} to {count * piece}, for "
            f"{count} pieces of {piece}, but got {wanted}"
        )
    return wanted


def shared(over: Over = ALL) -> Layout:
    """Annotates a value that is the same on all replicas, or on the members of each group."""
    return Layout(shared=groups(over))


def split(dim: int = 0, over: Over = ALL, *, size: int | None = None) -> Layout:
    """Annotates a tensor of which each replica holds the piece along `dim` that its rank names.

    The last pieces are padded with zeros. A result drops that padding if `size` is given.
    """
    size = None if size is None else operator.index(size)
    return Layout(cuts=(Cut(operator.index(dim), groups(over), size),))


def state(layout: Tree = None) -> Tree:
    """Annotates an argument whose next value the function returns, to be updated in place.

    Given a tree of annotations, it returns that tree with each one made state.
    """
    if layout in ({}, [], ()):
        return state()
    if isinstance(layout, dict):
        return {key: state(x) for key, x in layout.items()}
    if isinstance(layout, list | tuple):
        return [state(x) for x in layout]
    if not isinstance(layout, Layout | None):
        raise TypeError(f"expected shoal.shared() or shoal.split(dim), but got {layout!r}")
    return replace(layout or Layout(), is_state=True)

"""`shoal.ChunkGroup`: tensors in sharded chunks, gathered and reduced by hand."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from .constants import as_tensor
from .dtypes import DType, Shape, describe, supported, tensor_type
from .groups import ALL, Over, groups
from .kernels import elementwise
from .scope import current
from .value import Operand, Traced, emit

_STATES = ("free", "hold", "compute", "hold_after_backward", "ready_for_reduce")
_KINDS = ("add", "mean")


@dataclass(eq=False)
class Chunk:
    """Tensors of one type that lie back to back. `ChunkGroup.add` makes one."""

    name: str
    tensors: tuple[Any, ...] = field(repr=False)
    is_private: bool
    # This replica's part. A reduce replaces it, and so may the caller.
    shard: Traced = field(repr=False)


def _shape(tensor: Any) -> Shape:
    return tuple(tensor.shape)


def _declare(text: str) -> None:
    current().trace.declarations.append(text)


def _new_symbol(kind: str) -> str:
    return f"@{kind}.{len(current().trace.declarations)}"


class ChunkGroup:
    """Writes chunk ops while tracing, and knows which chunks they leave gathered.

    Chunks share `blocks` blocks of `block_size` elements. A tensor is named by the object that
    was given to `add`. The compiler reports a wrong order of calls, at the line of the call.
    """

    def __init__(
        self,
        blocks: int,
        block_size: int,
        dtype: npt.DTypeLike = np.float32,
        *,
        over: Over = ALL,
    ) -> None:
        self.blocks, self.block_size = operator.index(blocks), operator.index(block_size)
        if self.blocks < 0 or self.block_size < 0:
            raise ValueError(f"expected no negative size, but got {blocks} blocks of {block_size}")
        self.dtype: DType = supported(dtype)
        self.chunks: list[Chunk] = []
        self._over = groups(over)
        self._members = self._over.size(current().trace.replicas)
        self._name = _new_symbol("blocks")
        # By the `id` of each tensor, which its chunk keeps alive.
        self._places: dict[int, tuple[Chunk, int]] = {}
        self._gathered: set[Chunk] = set()
        self._in_compute: set[int] = set()
        block = tensor_type((self.block_size,), self.dtype)
        _declare(f"shoal.blocks {self._name} {self.blocks} x {block}")

    def add(
        self, tensors: Iterable[Any], *, private: int | None = None, shard: Traced | None = None
    ) -> Chunk:
        """Packs tensors into a new chunk, of which each replica keeps its own shard.

        With `private`, the chunk owns a block of that many elements. With `shard`, that is its
        contents, and the tensors need only a `shape` and a `dtype`.
        """
        tensors = tuple(tensors)
        length = self.block_size if private is None else operator.index(private)
        dtype = self._check(tensors, length, is_private=private is not None)
        name, piece = _new_symbol("chunk"), (length // self._members,)
        types = ", ".join(tensor_type(_shape(x), dtype) for x in tensors)
        if shard is None:
            refs = ", ".join(as_tensor(x).ref for x in tensors)
            shard = emit(f"shoal.chunk_pack {name}({refs}) : ({types}) ->", piece, dtype)
        elif (shard.shape, shard.dtype) != (piece, dtype):
            raise ValueError(f"expected a shard of {describe(piece, dtype)}, but got {shard}")
        home = f" in {self._name}" if private is None else ""
        whole = tensor_type((length,), dtype)
        _declare(f"shoal.chunk {name}{home} over {self._over} : {whole} holds [{types}]")
        chunk = Chunk(name, tensors, private is not None, shard)
        self.chunks.append(chunk)
        self._places |= {id(x): (chunk, position) for position, x in enumerate(tensors)}
        return chunk

    def _check(self, tensors: Sequence[Any], length: int, *, is_private: bool) -> DType:
        """Returns the type of the elements of a chunk that can be made."""
        used = sum(math.prod(_shape(x)) for x in tensors)
        if not 0 < used <= length:
            raise ValueError(f"expected tensors of 1 to {length} elements in all, but got {used}")
        if length % self._members:
            raise ValueError(
                f"expected a length that {self._members} members divide, but got {length}"
            )
        dtype = supported(tensors[0].dtype) if is_private else self.dtype
        if others := [x.dtype for x in tensors if x.dtype != dtype]:
            raise TypeError(f"expected tensors of {dtype}, but got one of {others[0]}")
        if len({id(x) for x in tensors} - self._places.keys()) != len(tensors):
            raise ValueError("expected each tensor in one chunk, and once, but got one again")
        return dtype

    def chunks_of(self, tensors: Iterable[Any]) -> list[Chunk]:
        """Returns the chunks that hold these tensors, each once, in the order they were added."""
        holders = {self._find(x)[0] for x in tensors}
        return [chunk for chunk in self.chunks if chunk in holders]

    def is_gathered(self, chunk: Chunk) -> bool:
        return self._own(chunk) in self._gathered

    def has_block_for(self, chunk: Chunk) -> bool:
        """Whether `access` may be called: the chunk has a block, or a shared one is free."""
        taken = sum(not other.is_private for other in self._gathered)
        return self.is_gathered(chunk) or chunk.is_private or taken < self.blocks

    def access(self, chunk: Chunk) -> None:
        """Gathers the chunk, unless it is gathered already."""
        shard = self._own(chunk).shard
        current().add(f"shoal.chunk_access {chunk.name} from {shard.ref} : {shard.type}", results=0)
        self._gathered.add(chunk)

    def read(self, tensor: Any, *, copy: bool = False) -> Traced:
        """Returns the tensor in its gathered chunk. Only a copy outlasts a release or reduce."""
        chunk, position = self._find(tensor)
        self._in_compute.add(id(tensor))
        head = f"shoal.chunk_read {chunk.name}[{position}] :"
        view = emit(head, _shape(tensor), chunk.shard.dtype)
        return elementwise(lambda x: x, view) if copy else view

    def move(self, tensor: Any, state: str) -> None:
        """Moves a tensor to one of the states that `shoal.chunk_move` lists."""
        chunk, position = self._find(tensor)
        if state not in _STATES:
            raise ValueError(f"expected one of the states {', '.join(_STATES)}, but got {state!r}")
        (self._in_compute.add if state == "compute" else self._in_compute.discard)(id(tensor))
        current().add(f"shoal.chunk_move {chunk.name}[{position}] to {state}", results=0)

    def write(self, tensor: Any, gradient: Operand) -> None:
        """Puts a gradient in the tensor's place, which makes that ready for a reduce."""
        chunk, position = self._find(tensor)
        value = as_tensor(gradient)
        self._in_compute.discard(id(tensor))
        place = f"{chunk.name}[{position}]"
        current().add(f"shoal.chunk_write {place} = {value.ref} : {value.type}", results=0)

    def release(self, chunk: Chunk) -> None:
        """Moves the tensors that are in compute to hold, and frees the chunk's shared block."""
        for tensor in self._own(chunk).tensors:
            if id(tensor) in self._in_compute:
                self.move(tensor, "hold")
        current().add(f"shoal.chunk_release {chunk.name}", results=0)
        self._gathered.discard(chunk)

    def reduce(self, chunk: Chunk, kind: str = "mean") -> Traced:
        """Reduces the gradients into the chunk's new shard, and returns that."""
        old = self._own(chunk).shard
        if kind not in _KINDS:
            raise ValueError(f"expected the kind {' or '.join(_KINDS)}, but got {kind!r}")
        chunk.shard = emit(f"shoal.chunk_reduce {kind} {chunk.name} :", old.shape, old.dtype)
        self._gathered.discard(chunk)
        return chunk.shard

    def _find(self, tensor: Any) -> tuple[Chunk, int]:
        if id(tensor) not in self._places:
            raise ValueError(f"expected a tensor that was given to `add`, but got {tensor!r}")
        return self._places[id(tensor)]

    def _own(self, chunk: Chunk) -> Chunk:
        if not any(chunk is own for own in self.chunks):
            raise ValueError(f"expected a chunk of this group, but got {chunk!r}")
        return chunk

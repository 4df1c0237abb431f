"""What a function's bytecode reads: each variable, with the attributes and items taken of it."""

import dis
from collections.abc import Hashable, Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple, TypeAlias


class Item(NamedTuple):
    key: Hashable


# Attributes, by their names, and items with constant keys.
Path: TypeAlias = tuple[str | Item, ...]


class Read(NamedTuple):
    # "global", "free", "module" or "local". The value of an expression is a local with no name.
    kind: str
    name: str
    path: Path = ()


_KINDS = {"LOAD_GLOBAL": "global", "LOAD_NAME": "global", "LOAD_DEREF": "free"}
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")


def _start(op: dis.Instruction) -> tuple[int | None, int] | None:
    where = op.positions
    return None if not where or where.col_offset is None else (where.lineno, where.col_offset)


def _take_path(ops: list[dis.Instruction], n: int) -> tuple[Path, int]:
    """Returns the attributes and items that the ops from `n` on take, and where those end."""
    path: list[str | Item] = []
    while n + 1 < len(ops):
        op, following = ops[n], ops[n + 1]
        is_item = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if op.opname in _ATTRIBUTES:
            path.append(op.argval)
            n += 1
        elif op.opname in _CONSTANTS and is_item and isinstance(op.argval, int | str):
            path.append(Item(op.argval))
            n += 2
        else:
            break
    return tuple(path), n


def _reads(code: CodeType) -> Iterator[Read]:
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    # `calls` in `calls[0] += 1` is loaded, but only to be written.
    targets = {_start(op) for op in ops if op.opname in _STORES} - {None}
    end = 0
    for n, op in enumerate(ops):
        kind = "local" if "LOAD_FAST" in op.opname else _KINDS.get(op.opname)
        if op.opname == "IMPORT_NAME":
            yield Read("module", op.argval)
        elif isinstance(op.argval, CodeType):
            for read in find_reads(op.argval):
                yield read._replace(name="") if read.kind == "local" else read
        elif n < end or _start(op) in targets:
            continue
        elif op.opname in _ATTRIBUTES:
            path, end = _take_path(ops, n)
            yield Read("local", "", path)
        elif kind:
            path, end = _take_path(ops, n + 1)
            # From Python 3.13 on, one op may load two locals.
            *others, name = op.argval if isinstance(op.argval, tuple) else [op.argval]
            yield from (Read(kind, other) for other in others)
            if n and ops[n - 1].argval == "len" and ops[end].opname in ("PRECALL", "CALL"):
                path += ("__len__",)
            yield Read(kind, name, path)


@lru_cache(maxsize=1024)
def find_reads(code: CodeType) -> tuple[Read, ...]:
    """Returns the reads of `code` and of the functions that it defines."""
    return tuple(
        x._replace(kind="local") if x.kind == "free" and x.name in code.co_cellvars else x
        for x in dict.fromkeys(_reads(code))
    )

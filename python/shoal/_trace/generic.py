"""Writes `linalg.generic` ops. `kernels.py` has the forms that also take NumPy's operands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from .dtypes import BOOL, INT64, Shape, tensor_type
from .scope import Scope, Value, current
from .value import Traced, emit_scalar, empty

# For each dimension of an operand: a loop's number, or an affine expression such as "d0 * 2 + d3".
IndexMap: TypeAlias = Sequence[int | str]
Input: TypeAlias = tuple[Traced, IndexMap]


def _affine_map(loops: int, indices: IndexMap) -> str:
    dimensions = ", ".join(f"d{loop}" for loop in range(loops))
    results = ", ".join(i if isinstance(i, str) else f"d{i}" for i in indices)
    return f"affine_map<({dimensions}) -> ({results})>"


def operand_list(values: Sequence[Value]) -> str:
    """Returns `%a, %b : type, type`, or nothing for no values."""
    refs, types = ", ".join(x.ref for x in values), ", ".join(x.type for x in values)
    return f"{refs} : {types}" if values else ""


def generic(
    body: Callable[..., Sequence[Traced]],
    shape: Shape,
    inputs: Sequence[Input] = (),
    reduce: Sequence[int] = (),
    totals: Sequence[Traced] = (),
) -> list[Traced]:
    """`body` returns scalars, and `totals` are tensors of `shape` that the results start from."""
    loops = len(shape) + len(reduce)
    tensors = [(x, indices) for x, indices in inputs if not x.is_scalar]
    # linalg reads a loop's length off an operand, so one that none shows gets an unread operand.
    shown = {index for _, indices in tensors for index in indices}
    if hidden := {n: size for n, size in enumerate(reduce, len(shape)) if n not in shown}:
        tensors.append((empty(tuple(hidden.values()), BOOL), list(hidden)))

    with Scope(current().trace, is_kernel=True) as scope:
        arguments = [
            Traced(scope.trace.new_name(), (), x.dtype, is_scalar=True, weak=x.weak)
            for x in [*(x for x, _ in tensors), *totals]
        ]
        read = iter(arguments)
        elements = [x if x.is_scalar else next(read) for x, _ in inputs]
        results = body(*elements, *arguments[len(tensors) :])
        scope.add(f"linalg.yield {operand_list(results)}", results=0)

    block = [f"{x.name}: {x.type}" for x in arguments]
    if not totals:
        totals = [empty(shape, x.dtype) for x in results]
        block += [f"{scope.trace.new_name()}: {x.type}" for x in results]
    indices = [*(m for _, m in tensors), *[range(len(shape))] * len(totals)]
    kinds = ['"parallel"'] * len(shape) + ['"reduction"'] * len(reduce)
    ins = f" ins({operand_list([x for x, _ in tensors])})" if tensors else ""
    types = ", ".join(tensor_type(shape, x.dtype) for x in results)
    names = current().add(
        f"linalg.generic {{indexing_maps = [{', '.join(_affine_map(loops, m) for m in indices)}], "
        f"iterator_types = [{', '.join(kinds)}]}}{ins} outs({operand_list(totals)}) "
        f"{scope.region(', '.join(block))} -> {types if len(results) == 1 else f'({types})'}",
        len(results),
    )
    return [Traced(name, shape, x.dtype) for name, x in zip(names, results, strict=True)]


def from_index(name: str) -> Traced:
    """Returns a value of MLIR's `index` type as a traced Python int."""
    return replace(emit_scalar(f"arith.index_cast {name} : index to i64", INT64), weak=True)


def loop_index(loop: int) -> Traced:
    """In a kernel's body, returns how far that loop has come."""
    return from_index(*current().add(f"linalg.index {loop} : index"))

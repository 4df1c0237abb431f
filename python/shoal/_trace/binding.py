"""Matches a Python function's nested arguments and results with marks and a flat signature."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .casts import cast
from .constants import constant
from .dtypes import describe, promote
from .layouts import Layout
from .module import Argument, Result
from .trees import (
    NODES,
    Structure,
    Tree,
    children,
    flatten,
    join,
    leaves_like,
    outline,
    paths,
    unflatten,
)
from .value import type_of


class Marked(NamedTuple):
    """A part of a tree, with the one mark that all its leaves have."""

    path: str
    tree: Tree
    layout: Layout
    # The largest part around it that is all state, and so is returned as one.
    state: "Marked | None" = None


def apply_marks(marks: Tree, tree: Tree, path: str) -> Iterator[Marked]:
    """Cuts `tree` where `marks`, a prefix of it, ends. A dict of marks may leave keys out."""
    if isinstance(marks, Layout | None):
        yield Marked(path, tree, marks or Layout())
        return
    if not isinstance(marks, dict | list | tuple):
        raise TypeError(
            f"expected shoal.shared(), shoal.split(dim), shoal.state() or None as the mark of "
            f"'{path}', but got {marks!r}"
        )
    parts = children(tree) if isinstance(tree, NODES) else {}
    if isinstance(marks, dict):
        fits = marks.keys() <= parts.keys()
    else:
        fits = isinstance(tree, list | tuple) and len(marks) == len(parts)
    if not fits:
        raise TypeError(
            f"expected marks that fit '{path}', which is {outline(tree)}, but got {outline(marks)}"
        )
    found: list[Marked] = []
    for position, (key, part) in enumerate(parts.items()):
        mark = marks.get(key) if isinstance(marks, dict) else marks[position]
        found += apply_marks(mark, part, join(path, key))
    if all(part.layout.is_state for part in found):
        whole = Marked(path, tree, Layout(is_state=True))
        found = [part._replace(state=whole) for part in found]
    yield from found


def _names(signature: inspect.Signature, args: Sequence[Tree]) -> list[str]:
    names: list[str] = []
    for name, parameter in signature.parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            names += [join(name, number) for number in range(len(args) - len(names))]
        elif parameter.kind != parameter.VAR_KEYWORD:
            names.append(name)
    return names


def name_arguments(
    signature: inspect.Signature, args: Sequence[Tree], kwargs: dict[str, Tree]
) -> dict[str, Tree]:
    return dict(zip(_names(signature, args), args, strict=False)) | kwargs


def mark_arguments(
    signature: inspect.Signature, marks: Tree, args: Sequence[Tree], kwargs: dict[str, Tree]
) -> list[Marked]:
    """Names a call's arguments, and gives them `marks`: one for all, by position or by name."""
    parameters, names = signature.parameters, _names(signature, args)
    given = name_arguments(signature, args, kwargs)
    if isinstance(marks, list | tuple):
        if not len(args) <= len(marks) <= len(names):
            raise TypeError(
                f"expected `inputs` to have a mark for each of {names}, but got {len(marks)}"
            )
        marks = dict(zip(names, marks, strict=False))
    elif not isinstance(marks, dict):
        marks = dict.fromkeys(given, marks)
    if unknown := [key for key in marks if key not in (*names, *parameters, *given)]:
        raise TypeError(f"expected `inputs` to name some of {names}, but got {unknown}")
    return [
        part
        for name, tree in given.items()
        for part in apply_marks(marks.get(name, marks.get(name.partition(".")[0])), tree, name)
    ]


_STATE_RULE = "a function returns the next value of each state first, in the arguments' order"


def _align_state(returned: Tree, states: Sequence[Marked]) -> Tree:
    """Returns the function's result with the dicts of each state in their arguments' order."""

    def aligned(state: Marked, tree: Tree) -> Tree:
        leaves = leaves_like(state.tree, tree, f"the next '{state.path}'")
        return unflatten(flatten(state.tree)[1], leaves)

    is_sequence = isinstance(returned, list | tuple) and len(returned) >= len(states)
    try:
        if len(states) == 1:
            try:
                return aligned(states[0], returned)
            except TypeError:
                if not is_sequence:
                    raise
        if not is_sequence:
            raise TypeError(f"expected at least {len(states)} results, but got {outline(returned)}")
        parts = [*map(aligned, states, returned), *returned[len(states) :]]
    except TypeError as error:
        raise TypeError(f"{error}; {_STATE_RULE}") from None
    return unflatten((type(returned), (), (None,) * len(parts)), parts)


def _next_value(result: Result, position: int, argument: Argument) -> Result:
    value = constant(result.value)
    if value.weak and promote(type_of(value), argument.dtype) == argument.dtype:
        value = cast(value, argument.dtype)
    if (value.shape, value.dtype) != (argument.shape, argument.dtype):
        raise TypeError(
            f"expected the next '{argument.name}' to be {describe(argument.shape, argument.dtype)}"
            f", but got {describe(value.shape, value.dtype)}; {_STATE_RULE}, with the same type"
        )
    return replace(result, value=value, layout=argument.layout, updates=position)


def mark_results(
    returned: Tree, marks: Tree, marked: Sequence[Marked], arguments: Sequence[Argument]
) -> tuple[Structure, list[Result]]:
    """Returns the structure that the caller gets, and a result for each of its leaves."""
    wholes = [part.state or part for part in marked if part.layout.is_state]
    if states := list({id(whole): whole for whole in wholes}.values()):
        returned = _align_state(returned, states)
    results = [
        Result(*leaf[:3])
        for part in apply_marks(marks, returned, "result")
        for leaf in leaves(part)
    ]
    if marked_as_state := [result.name for result in results if result.layout.is_state]:
        raise TypeError(f"'{marked_as_state[0]}' cannot be state; mark its argument in `inputs`")
    updated = [(position, x) for position, x in enumerate(arguments) if x.layout.is_state]
    for number, (position, argument) in enumerate(updated):
        results[number] = _next_value(results[number], position, argument)
    return flatten(returned)[1], results


def leaves(part: Marked) -> Iterator[Marked]:
    for path, leaf in zip(paths(part.tree, part.path), flatten(part.tree)[0], strict=True):
        yield Marked(path, leaf, part.layout)

"""Matches a Python function's nested arguments and results with layouts and a flat signature."""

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


class Subtree(NamedTuple):
    """A part of a tree, with the one layout that all its leaves have."""

    path: str
    tree: Tree
    layout: Layout
    # The largest part around it that is all state, and so is returned as one.
    state: "Subtree | None" = None


def broadcast_layouts(layouts: Tree, tree: Tree, path: str) -> Iterator[Subtree]:
    """Cuts `tree` where `layouts`, a prefix of it, ends. A dict of layouts may leave keys out."""
    if isinstance(layouts, Layout | None):
        yield Subtree(path, tree, layouts or Layout())
        return
    if not isinstance(layouts, dict | list | tuple):
        raise TypeError(
            f"expected shoal.shared(), shoal.split(dim), shoal.state() or None as the layout of "
            f"'{path}', but got {layouts!r}"
        )
    parts = children(tree) if isinstance(tree, NODES) else {}
    if isinstance(layouts, dict):
        fits = layouts.keys() <= parts.keys()
    else:
        fits = isinstance(tree, list | tuple) and len(layouts) == len(parts)
    if not fits:
        raise TypeError(
            f"expected layouts that fit '{path}', which is {outline(tree)}, but got "
            f"{outline(layouts)}"
        )
    found: list[Subtree] = []
    for position, (key, part) in enumerate(parts.items()):
        layout = layouts.get(key) if isinstance(layouts, dict) else layouts[position]
        found += broadcast_layouts(layout, part, join(path, key))
    if all(part.layout.is_state for part in found):
        whole = Subtree(path, tree, Layout(is_state=True))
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


def annotate_arguments(
    signature: inspect.Signature, layouts: Tree, args: Sequence[Tree], kwargs: dict[str, Tree]
) -> list[Subtree]:
    """Names a call's arguments, and gives them `layouts`: one for all, by position or by name."""
    parameters, names = signature.parameters, _names(signature, args)
    given = name_arguments(signature, args, kwargs)
    if isinstance(layouts, list | tuple):
        if not len(args) <= len(layouts) <= len(names):
            raise TypeError(
                f"expected `inputs` to have a layout for each of {names}, but got {len(layouts)}"
            )
        layouts = dict(zip(names, layouts, strict=False))
    elif not isinstance(layouts, dict):
        layouts = dict.fromkeys(given, layouts)
    if unknown := [key for key in layouts if key not in (*names, *parameters, *given)]:
        raise TypeError(f"expected `inputs` to name some of {names}, but got {unknown}")
    found: list[Subtree] = []
    for name, tree in given.items():
        found += broadcast_layouts(layouts.get(name, layouts.get(name.split(".")[0])), tree, name)
    return found


_STATE_RULE = "a function returns the next value of each state first, in the arguments' order"


def _align_state(returned: Tree, states: Sequence[Subtree]) -> Tree:
    """Returns the function's result with the dicts of each state in their arguments' order."""

    def aligned(state: Subtree, tree: Tree) -> Tree:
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


def annotate_results(
    returned: Tree, layouts: Tree, subtrees: Sequence[Subtree], arguments: Sequence[Argument]
) -> tuple[Structure, list[Result]]:
    """Returns the structure that the caller gets, and a result for each of its leaves."""
    wholes = [part.state or part for part in subtrees if part.layout.is_state]
    if states := list({id(whole): whole for whole in wholes}.values()):
        returned = _align_state(returned, states)
    results = [
        Result(*leaf[:3])
        for part in broadcast_layouts(layouts, returned, "result")
        for leaf in leaves(part)
    ]
    if as_state := [result.name for result in results if result.layout.is_state]:
        raise TypeError(f"'{as_state[0]}' cannot be state; annotate its argument in `inputs`")
    updated = [(position, x) for position, x in enumerate(arguments) if x.layout.is_state]
    for number, (position, argument) in enumerate(updated):
        results[number] = _next_value(results[number], position, argument)
    return flatten(returned)[1], results


def leaves(part: Subtree) -> Iterator[Subtree]:
    for path, leaf in zip(paths(part.tree, part.path), flatten(part.tree)[0], strict=True):
        yield Subtree(path, leaf, part.layout)

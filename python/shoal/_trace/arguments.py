"""What a traced function does to its arguments in place, which its caller cannot see."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .aliases import REMEDY, View
from .binding import Subtree
from .in_place import locate
from .layouts import Layout
from .locations import blame
from .trees import NODES, Tree, children, flatten, join
from .value import Traced

_KEEP = "which the caller would not see; return it"


def copy_argument(value: Traced, given: Any, layout: Layout) -> Traced:
    """Returns the copy of an argument's value that the function gets, and may change."""
    copy = replace(value)
    if layout.is_state or not np.isscalar(given):
        locate(copy)
    return copy


class Arguments:
    """The arguments as they were before the call. State is left out, since it is returned."""

    def __init__(self, subtrees: Sequence[Subtree], given: dict[str, Tree]) -> None:
        self._state = {part.path for part in subtrees if part.layout.is_state}
        self._state |= {part.state.path for part in subtrees if part.state}
        self._containers: list[tuple[str, Tree, dict[Any, Tree]]] = []
        # Each with its path, and whether a list or a dict holds it.
        self._leaves: list[tuple[str, Traced, bool]] = []
        for name, tree in given.items():
            self._note(name, tree, is_held=False)

    def _note(self, path: str, tree: Tree, is_held: bool) -> None:
        if path in self._state:
            return
        if not isinstance(tree, NODES):
            self._leaves.append((path, tree, is_held))
            return
        if is_mutable := isinstance(tree, dict | list):
            self._containers.append((path, tree, dict(children(tree))))
        for key, part in children(tree).items():
            self._note(join(path, key), part, is_held or is_mutable)

    def check(self, returned: Tree) -> dict[str, TypeError]:
        """Refuses an update that is lost.

        An array that only served as scratch space does no harm unless it is passed again. Returns
        the error for that case, by the path of each.
        """
        results = flatten(returned)[0]
        kept = {id(x) for x in results}
        for path, container, before in self._containers:
            for key, part in children(container).items():
                name = join(path, key)
                is_new = key not in before or before[key] is not part
                if is_new and name not in self._state and {*map(id, flatten(part)[0])} - kept:
                    raise TypeError(f"the function sets '{name}' in place, {_KEEP}, or use a copy")
        memories = {x.place.memory for x in results if isinstance(x, Traced) and x.place}
        scratch = {}
        for path, x, is_held in self._leaves:
            if not x.place or x.place.memory in memories:
                continue
            if write := View(x.place.memory).missed_write():
                message = f"the function changes '{path}' in place, {_KEEP}, or {REMEDY}"
                scratch[path] = blame(TypeError(message), write.location)
                if is_held or x.place.memory.writes[-1].reads == x.place.memory.reads.total():
                    raise scratch[path]
        return scratch

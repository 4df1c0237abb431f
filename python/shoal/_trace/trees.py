"""Nested dicts, lists, tuples and namedtuples. `None` is a tree with no leaves."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Tree: TypeAlias = Any
# None for a leaf; else the node's class, its keys if it is a dict, and its children's structures.
Structure: TypeAlias = tuple[Any, tuple[Any, ...], tuple["Structure", ...]] | None
NODES = (dict, list, tuple, type(None))


def _collect(tree: Tree, leaves: list[Any]) -> Structure:
    if not isinstance(tree, NODES):
        leaves.append(tree)
        return None
    if isinstance(tree, dict):
        return type(tree), tuple(tree), tuple([_collect(x, leaves) for x in tree.values()])
    return type(tree), (), tuple([_collect(x, leaves) for x in tree or ()])


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _build(structure: Structure, leaves: Iterator[Any]) -> Tree:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    built = [next(leaves) if part is None else _build(part, leaves) for part in parts]
    if issubclass(kind, dict):
        return (OrderedDict if kind is OrderedDict else dict)(zip(keys, built, strict=True))
    if kind is type(None):
        return None
    return kind(*built) if hasattr(kind, "_fields") else kind(built)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Tree:
    return _build(structure, iter(leaves))


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def children(node: Tree) -> dict[Any, Tree]:
    """Returns a node's children by their keys, fields or positions."""
    if isinstance(node, dict):
        return node
    return dict(zip(getattr(node, "_fields", range(len(node or ()))), node or (), strict=True))


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def paths(tree: Tree, path: str = "") -> list[str]:
    """Returns the name of each leaf, such as `layers.0.bias`."""
    if not isinstance(tree, NODES):
        return [path]
    return [name for key, x in children(tree).items() for name in paths(x, join(path, key))]


def outline(tree: Tree) -> str:
    """Describes the top level of a tree, for a message."""
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    if isinstance(tree, list | tuple):
        return f"a {type(tree).__name__} of {len(tree)}"
    return "None" if tree is None else "one value"


def leaves_like(model: Tree, tree: Tree, path: str) -> list[Any]:
    """Returns the leaves of `tree` in the order of those of `model`, whose structure it has."""
    if not isinstance(model, NODES) and not isinstance(tree, NODES):
        return [tree]
    if outline(model) != outline(tree) and not (
        isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys()
    ):
        raise TypeError(f"expected {path} to be {outline(model)}, but got {outline(tree)}")
    found = children(tree)
    return [
        leaf
        for key, part in children(model).items()
        for leaf in leaves_like(part, found[key], join(path, key))
    ]

"""Flax NNX objects, which a function changes in place. They cross as they do into `nnx.jit`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import MethodType
from typing import Any

import jax

from shoal._native import holding_signals

# Takes the arguments as pytrees. Returns the next values of their NNX objects, and the result.
Pure = Callable[..., tuple[Any, Any]]
_TAG = "shoal.from_jax"


def _is_node(x: object) -> bool:
    return bool(sys.modules["flax.nnx"].graph.is_graph_node(x))


def _nodes(args: Sequence[Any]) -> list[Any]:
    if "flax.nnx" not in sys.modules:
        return []
    return list(filter(_is_node, jax.tree.leaves(args, is_leaf=_is_node)))


def unbind(fn: Callable[..., Any]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Returns the function without the NNX objects that it is bound to, and its first arguments."""
    if isinstance(fn, partial) and _nodes(fn.args):
        return partial(fn.func, **fn.keywords), fn.args
    if isinstance(fn, MethodType) and _nodes([fn.__self__]):
        return fn.__func__, (fn.__self__,)
    return (type(fn).__call__, (fn,)) if _nodes([fn]) else (fn, ())


def _purely(fn: Callable[..., Any], *pure_args: Any) -> tuple[Any, Any]:
    nnx = sys.modules["flax.nnx"]
    args = nnx.from_tree(pure_args, ctxtag=_TAG, is_inner=True)
    nodes = _nodes(args)
    pair: tuple[Any, Any] = nnx.to_tree((nodes, fn(*args)), ctxtag=_TAG)
    return pair


def call_purely(
    run: Callable[[Pure, Sequence[Any]], tuple[Any, Any] | None],
    fn: Callable[..., Any],
    args: Sequence[Any],
) -> Any:
    """Has `run` call a pure form of `fn`, and updates the objects unless it returns None."""
    if not _nodes(args):
        pair = run(lambda *args: ((), fn(*args)), args)
        return pair and pair[1]
    nnx = sys.modules["flax.nnx"]

    def step_and_update() -> Any:
        with nnx.update_context(_TAG):
            pair = run(partial(_purely, fn), nnx.to_tree(args, ctxtag=_TAG))
            return pair and nnx.from_tree(pair, ctxtag=_TAG, is_inner=False)[1]

    # The variables are updated one by one, and Ctrl-C must not leave some a step behind.
    return holding_signals(step_and_update)


def plain_name(path: str) -> str:
    """Leaves out of a leaf's path what the pure form adds: `model.states.0.bias.value`."""
    owner, found, rest = path.partition(".states.0")
    return owner + rest.removesuffix(".value") if found and "flax.nnx" in sys.modules else path

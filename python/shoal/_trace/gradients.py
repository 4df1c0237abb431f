"""Gradients, and the ways to steer them. The compiler does the differentiating."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .casts import cast
from .constants import as_scalar, as_tensor, constant
from .dtypes import family
from .functions import add_op, define, new_argument, typed_call
from .generic import operand_list
from .in_place import as_view
from .kernels import broadcast_to
from .scope import Scope, current
from .trees import (
    NODES,
    Tree,
    children,
    flatten,
    leaves_like,
    map_leaves,
    outline,
    paths,
    unflatten,
)
from .value import Traced


def _has_cotangent(x: object) -> bool:
    return isinstance(x, Traced) and family(x.dtype) in "fc"


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
    positions = [number % count for number in numbers if -count <= number < count]
    if len(set(positions)) < len(numbers):
        raise TypeError(
            f"expected argnums to name distinct ones of the {count} positional arguments, but got "
            f"{argnums}"
        )
    return positions


def _variable(x: Any, path: str) -> Traced:
    value = constant(x)
    if not _has_cotangent(value):
        raise TypeError(
            f"expected floats to differentiate by, but {path} is {value}; convert it with astype, "
            "or leave it out of argnums"
        )
    return value


def _split_loss(returned: Tree, has_aux: bool) -> tuple[Traced, Tree]:
    if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"with has_aux, expected a pair (loss, aux), but got {outline(returned)}")
    loss, aux = returned if has_aux else (returned, None)
    if isinstance(loss, NODES):
        raise TypeError(
            f"expected one scalar to differentiate, but got {outline(loss)}; "
            "has_aux=True takes a pair (loss, aux)"
        )
    loss = constant(loss)
    if loss.shape or family(loss.dtype) != "f":
        raise TypeError(
            f"expected a float scalar to differentiate, but got {loss}; reduce it, as with np.mean"
        )
    return loss, aux


def value_and_grad(
    function: Callable[..., Tree], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Tree, Tree]]:
    """Like `grad`, but what it makes returns the pair of the function's result and gradient."""
    if not callable(function):
        raise TypeError(f"expected a function to differentiate, but got {function!r}")

    @functools.wraps(function)
    def differentiate(*args: Tree, **kwargs: Tree) -> tuple[Tree, Tree]:
        trace, positions = current().trace, _positions(argnums, len(args))
        leaves, structure = flatten(tuple(args[n] for n in positions))
        names = [path for n in positions for path in paths(args[n], f"argument {n}")]
        operands = list(map(_variable, leaves, names))
        with Scope(trace, is_function=True):
            variables = list(map(new_argument, operands))
            passed = map(as_view, operands, variables)
            given = dict(zip(positions, unflatten(structure, passed), strict=True))
            returned = function(*(given.get(n, x) for n, x in enumerate(args)), **kwargs)
            loss, aux = _split_loss(returned, has_aux)
            extras, aux_structure = flatten(aux)
            results = [loss, *map(constant, extras)]
            symbol, closure = define(results, variables=variables)

        inputs = [*operands, *closure]
        outputs = results + [replace(x, weak=False) for x in operands]
        call = typed_call(symbol, inputs, outputs, f" wrt {list(range(len(operands)))}")
        value, *rest = add_op(f"shoal.grad {call}", outputs)
        del trace.sources[value.name]  # It is equal on all replicas.
        gradients = unflatten(structure, rest[len(extras) :])
        return (
            (value, unflatten(aux_structure, rest)) if has_aux else value,
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    return differentiate


def grad(
    function: Callable[..., Tree], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Tree]:
    """Makes a function that returns the derivative of `function` by the arguments `argnums`.

    The result of `function` is a scalar that is equal on all replicas. With `has_aux` it is a pair
    of that and any tree, and the gradient is returned in a pair with that tree. An array that was
    declared `shared` or `split` is one logical value, so its gradient is summed over the replicas
    that hold it.
    """
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function)
    def differentiate(*args: Tree, **kwargs: Tree) -> Tree:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiate


def stop_gradient(x: Tree) -> Tree:
    """Returns the values, which `grad` then takes for constants."""

    def stop(value: Traced) -> Traced:
        return add_op(f"shoal.stop_gradient {value.ref} : {value.type}", [value])[0]

    return map_leaves(lambda leaf: stop(constant(leaf)), x)


def barrier(x: Tree) -> Tree:
    """Returns the values, hidden from the optimizer until all are ready. Nothing is sent."""
    leaves, structure = flatten(x)
    values = list(map(as_tensor, leaves))
    return unflatten(structure, values and add_op(f"shoal.barrier {operand_list(values)}", values))


def recompute(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """Makes `function` run again in the backward pass, which then keeps only its inputs."""

    @functools.wraps(function)
    def call(*args: Tree, **kwargs: Tree) -> Tree:
        with Scope(current().trace, is_function=True):
            leaves, structure = flatten(function(*args, **kwargs))
            results = list(map(constant, leaves))
            symbol, inputs = define(results)
        op = f"shoal.recompute {typed_call(symbol, inputs, results)}"
        return unflatten(structure, add_op(op, results))

    return call


def _match_cotangents(model: Tree, given: Tree, path: str) -> list[Traced]:
    """Returns what `given` holds for each leaf of `model` that has a cotangent. None is zero."""
    if given is not None and (isinstance(model, NODES) or isinstance(given, NODES)):
        if not isinstance(model, NODES) or not isinstance(given, NODES):
            leaves_like(model, given, path)
        parts, found = children(model), children(given)
        if parts.keys() != found.keys():
            raise TypeError(f"expected {path} to be {outline(model)}, but got {outline(given)}")
        return [x for k in parts for x in _match_cotangents(parts[k], found[k], f"{path}.{k}")]
    matched = []
    for x in filter(_has_cotangent, flatten(model)[0]):
        value = broadcast_to(np.zeros((), x.dtype), x.shape) if given is None else constant(given)
        if value.shape != x.shape:
            raise TypeError(f"expected {path} to have the shape {x.shape}, but got {value.shape}")
        matched.append((as_scalar if x.is_scalar else as_tensor)(cast(value, x.dtype)))
    return matched


class custom_vjp:
    """Decorates a function whose backward pass is the user's, which `defvjp` then gives."""

    def __init__(self, function: Callable[..., Tree]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._passes: tuple[Callable[..., Tree], Callable[[Tree, Tree], Tree]] | None = None
        self._running: set[object] = set()

    def defvjp(self, forward: Callable[..., Tree], backward: Callable[[Tree, Tree], Tree]) -> None:
        """Gives the two passes.

        `forward(*args)` returns the function's result and a tree of values to save.
        `backward(saved, cotangent)` returns a tuple with a cotangent, or None, for each argument.
        """
        self._passes = forward, backward

    def __call__(self, *args: Tree) -> Tree:
        trace = current().trace
        # Both passes may call the function itself.
        if trace in self._running:
            return self._function(*args)
        if self._passes is None:
            raise TypeError("expected defvjp(forward, backward) before the first call")
        self._running.add(trace)
        try:
            return self._trace(args, *self._passes)
        finally:
            self._running.remove(trace)

    @staticmethod
    def _trace(
        args: tuple[Tree, ...], forward: Callable[..., Tree], backward: Callable[[Tree, Tree], Tree]
    ) -> Tree:
        # Either pass may change its arguments in place.
        inputs = [replace(x) for x in flatten(args)[0] if _has_cotangent(x)]
        pair = forward(*args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"expected forward to return (result, saved), but got {outline(pair)}")
        leaves, structure = flatten(pair[0])
        values = list(filter(_has_cotangent, leaves))
        if not values:
            return pair[0]
        with Scope(current().trace, is_function=True):
            given = {n: new_argument(x) for n, x in enumerate(leaves) if _has_cotangent(x)}
            passed = (replace(given[n]) if n in given else None for n in range(len(leaves)))
            returned = backward(pair[1], unflatten(structure, passed))
            if not isinstance(returned, tuple | list):
                raise TypeError(
                    f"expected backward to return a tuple of {len(args)} cotangents, but got "
                    f"{outline(returned)}"
                )
            cotangents = _match_cotangents(args, returned, "the result of backward")
            symbol, saved = define(cotangents, last=list(given.values()))
        op = f"shoal.custom_grad {operand_list(values)} of({operand_list(inputs)})"
        results = iter(add_op(f"{op} by {symbol}({operand_list(saved)})", values))
        return unflatten(structure, [next(results) if _has_cotangent(x) else x for x in leaves])

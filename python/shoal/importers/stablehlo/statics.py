"""Which parts of a JAX function's arguments and results are Python values, and not arrays."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import jax

NUMBERS = (bool, int, float, complex)


@jax.tree_util.register_pytree_node_class
class _Probe:
    """Tells whether JAX takes it as an array, which it then refuses, before any tracing."""

    is_dynamic = False

    def tree_flatten(self) -> tuple[list[object], None]:
        self.is_dynamic = True
        return [object()], None

    @classmethod
    def tree_unflatten(cls, *_: object) -> Self:
        return cls()


def _is_equinox_module(x: object) -> bool:
    return "equinox" in sys.modules and isinstance(x, sys.modules["equinox"].Module)


def is_filtered(fn: Any) -> bool:
    """Whether it is an `eqx.filter_jit` function or one of its kin, which trace only arrays."""
    while isinstance(fn, partial):
        fn = fn.func
    return _is_equinox_module(fn) and hasattr(fn, "lower")


def static_positions(fn: Any, args: Sequence[Any]) -> list[int]:
    """Returns the arguments that `fn`, if it is jitted or pmapped, declares static."""
    fixed, keywords = (), {}
    if isinstance(fn, partial):
        fn, fixed, keywords = fn.func, fn.args, fn.keywords
    fn = getattr(fn, "jitted_fn", fn)  # `nnx.jit` keeps its `jax.jit` there.
    if is_filtered(fn) or not hasattr(fn, "lower"):
        return []
    # JAX does not say which they are.
    probes = [_Probe() for _ in args]
    with suppress(TypeError, ValueError, AttributeError):
        (fn.trace if hasattr(fn, "trace") else fn.lower)(*fixed, *probes, **keywords)
    static = [n for n, probe in enumerate(probes) if not probe.is_dynamic]
    if any(getattr(args[n], "ndim", 0) for n in static):
        raise TypeError("cannot tell which arguments are static; close over them instead")
    return static


def fixed_numbers(tree: Any, everywhere: bool) -> list[bool]:
    """Returns for each leaf whether a Python number there is static, as it is to Equinox."""
    parts = jax.tree.leaves(tree, is_leaf=_is_equinox_module)
    return [everywhere or _is_equinox_module(x) for x in parts for _ in jax.tree.leaves(x)]


def is_static(leaf: object, is_fixed: bool) -> bool:
    if type(leaf) in NUMBERS:
        return is_fixed
    is_array = hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type)
    return not (is_array or hasattr(type(leaf), "__dlpack__"))

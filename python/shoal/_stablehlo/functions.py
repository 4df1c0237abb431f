"""JAX functions: lowering them to StableHLO, and calling the program with their pytrees."""

import inspect
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import jax
import numpy as np

from .._core.resident import Resident
from .._trace import Location
from .._trace.locations import here, naming
from .program import Imported, to_module
from .reader import read_graph

# For a platform that it does not know, JAX uses no custom calls and unrolls its random generator.
# What only the others can lower is then reported with the rest of what is not supported.
_PLATFORMS = ("shoal", "cpu", "cuda")


def _is_key(x: Any) -> bool:
    return hasattr(x, "dtype") and bool(jax.numpy.issubdtype(x.dtype, jax.dtypes.prng_key))


def _abstract(x: Any) -> Any:
    return jax.ShapeDtypeStruct(x.shape, x.dtype) if isinstance(x, Resident) else x


def _names(tree: Any, root: str) -> list[str]:
    paths = (path for path, _ in jax.tree.leaves_with_path(tree))
    return [
        ".".join([root, *(jax.tree_util.keystr((x,), simple=True) for x in path)]) for path in paths
    ]


def _parameters(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        listed = list(inspect.signature(fn).parameters.values())
    except ValueError:  # Some functions written in C have no signature.
        listed = []
    names = [x.name for x in listed if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"arg{n}" for n in range(len(names), count))][:count]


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


def _own_marks(fn: Any, args: Sequence[Any]) -> tuple[list[int], list[bool]]:
    """Returns which arguments `fn`, if it is jitted or pmapped, takes as static, and which leaves
    of the others it donates."""
    keywords = {}
    if isinstance(fn, partial) and not fn.args:
        fn, keywords = fn.func, fn.keywords
    if not hasattr(fn, "lower"):
        return [], [False] * len(jax.tree.leaves(args))
    trace = partial(fn.trace if hasattr(fn, "trace") else fn.lower, **keywords)
    described = trace(*args).args_info[0]
    static = []
    if len(described) < len(args):
        # JAX does not say which it left out.
        probes = [_Probe() for _ in args]
        if described:
            with suppress(TypeError, ValueError):
                trace(*probes)
        static = [n for n, probe in enumerate(probes) if not probe.is_dynamic]
    if len(described) + len(static) != len(args):
        raise TypeError("cannot tell which arguments are static; close over them instead")
    return static, [x.donated for x in jax.tree.leaves(described)]


def _lower(traced: Any) -> Any:
    failures = []
    for platform in _PLATFORMS:
        try:
            return traced.lower(lowering_platforms=(platform,))
        except (NotImplementedError, ValueError) as error:
            failures.append(error)
    raise failures[0]


class JaxFunction(Imported):
    """What `shoal.from_jax` returns. It takes and returns the pytrees that the function does."""

    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        donate_argnums: int | Sequence[int],
        options: dict[str, Any],
    ) -> None:
        if not callable(fn):
            raise TypeError(f"expected a JAX function, but got {type(fn).__name__}")
        donors = [donate_argnums] if isinstance(donate_argnums, int) else list(donate_argnums)
        if not set(donors) <= set(range(len(args))):
            raise ValueError(f"expected donate_argnums below {len(args)}, but got {donate_argnums}")
        args = jax.tree.map(_abstract, tuple(args))
        static, donated = _own_marks(fn, args)
        self._static = {n: args[n] for n in static}
        self._parameters = _parameters(fn, len(args))
        dynamic = self._without_static(args)
        self._takes: Any
        leaves, self._takes = jax.tree.flatten(dynamic)

        def flat(*leaves: Any) -> Any:
            given = enumerate(self._takes.unflatten(leaves))
            returned = fn(*(self._static.get(n, x) for n, x in given))
            outputs = enumerate(jax.tree.leaves(returned))
            self._key_kinds = {n: jax.random.key_impl(x) for n, x in outputs if _is_key(x)}
            return returned

        lowered = _lower(jax.jit(flat, keep_unused=True).trace(*leaves))
        self._gives: Any = jax.tree.structure(lowered.out_info)
        code = io.BytesIO()
        lowered.compiler_ir().operation.write_bytecode(code)
        source = getattr(inspect.unwrap(fn), "__code__", None)
        at = Location(source.co_filename, source.co_firstlineno, 1) if source else here()
        graph = read_graph(code.getvalue(), at, "main")

        owners = [n for n, x in enumerate(dynamic) for _ in jax.tree.leaves(x)]
        names = self._leaf_names(dynamic)
        for port, name, owner, donates in zip(graph.arguments, names, owners, donated, strict=True):
            port.name, port.is_donated = name, donates or owner in donors
        for port, name in zip(graph.results, _names(lowered.out_info, "result"), strict=True):
            port.name = name
        self._dtypes = [x.dtype for x in graph.body.arguments]
        super().__init__(
            graph, to_module(graph, options.pop("replicas", None), on_whole=True), options
        )

    def _without_static(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(None if n in self._static else x for n, x in enumerate(args))

    def _leaf_names(self, args: Sequence[Any]) -> list[str]:
        return [x for pair in zip(args, self._parameters, strict=False) for x in _names(*pair)]

    def _mismatch(self, args: Sequence[Any]) -> TypeError:
        if len(args) != len(self._parameters):
            names = ", ".join(self._parameters)
            return TypeError(f"expected the arguments ({names}), but got {len(args)}")
        found = jax.tree_util.treedef_children(jax.tree.structure(self._without_static(args)))
        name, wanted, given = next(
            x
            for x in zip(self._parameters, self._takes.children(), found, strict=True)
            if x[1] != x[2]
        )
        return TypeError(f"argument '{name}': expected a tree like {wanted}, but got {given}")

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if keywords:
            rest = self._parameters[len(args) :]
            if keywords.keys() != set(rest):
                raise TypeError(
                    f"expected the arguments ({', '.join(self._parameters)}), but got {len(args)} "
                    f"and the keywords ({', '.join(keywords)})"
                )
            args = (*args, *(keywords[name] for name in rest))
        leaves, structure = jax.tree.flatten(self._without_static(args) if self._static else args)
        if self._takes != structure:
            raise self._mismatch(args)
        for n, value in self._static.items():
            if args[n] != value:
                raise ValueError(
                    f"expected the static argument '{self._parameters[n]}' to be {value!r}, for "
                    f"which the function was compiled, but got {args[n]!r}"
                )
        for n, x in enumerate(leaves):
            if not isinstance(x, Resident):
                with naming(f"argument '{self._names[n]}'"):
                    leaves[n] = _as_jax_would(x, self._dtypes[n])
        results: list[Any] = self.run(leaves)
        for n, kind in self._key_kinds.items():
            results[n] = jax.random.wrap_key_data(jax.numpy.asarray(results[n]), impl=kind)
        return self._gives.unflatten(results)


def _as_jax_would(x: Any, dtype: Any) -> Any:
    """A key is its bits, and without `jax_enable_x64`, 64-bit NumPy arrays are narrowed."""
    if _is_key(x):
        return jax.random.key_data(x)
    if isinstance(x, np.ndarray | np.generic) and jax.dtypes.canonicalize_dtype(x.dtype) == dtype:
        return np.asarray(x, dtype)
    # A program would take the bits of an integer with the other sign.
    if type(x) is int and dtype.kind in "iu":
        if not np.iinfo(dtype).min <= x <= np.iinfo(dtype).max:
            raise ValueError(f"expected a number that {dtype} holds, but got {x}")
    elif isinstance(x, np.ndarray | jax.Array) and {x.dtype.kind, dtype.kind} == {"i", "u"}:
        raise TypeError(f"expected the dtype {dtype}, but got {x.dtype}")
    return x

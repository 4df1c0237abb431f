"""StableHLO modules and JAX functions as programs. Only this file can be imported without jax."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from shoal._core.compiler import check_keywords
from shoal._trace import Location, collectives
from shoal._trace.groups import ALL, Over
from shoal._trace.scope import active_scope
from shoal._trace.trees import Tree
from shoal.importers import require

if TYPE_CHECKING:
    from .functions import JaxFunction
    from .program import Imported, Layouts


def assume_shared(x: Tree, *, over: Over | str | Sequence[str] = ALL) -> Tree:
    """Returns the value, which the compiler then assumes to have the same bits within a group.

    Nothing proves it. With `check_shared=True` the program tests it as it runs. Within a
    `jax.shard_map` or `jax.pmap`, `over` names mesh axes.
    """
    if "jax" in sys.modules and active_scope.get() is None:
        from . import assumptions

        if assumptions.is_in_shard_map():
            return assumptions.assume_shared(x, over)
    return collectives.assume_shared(x, over=cast(Over, over))


def from_stablehlo(
    code: str | bytes | os.PathLike[str],
    *,
    replicas: int | None = None,
    partitions: int | None = None,
    entry: str = "main",
    inputs: "Layouts" = None,
    outputs: "Layouts" = None,
    **options: Any,
) -> "Imported":
    """Compiles StableHLO text or portable bytecode, or the file that a `pathlib.Path` names.

    It runs on a grid of `replicas` by `partitions` processes, by default the module's own, and
    arrays have a leading axis with an entry for each, unless `inputs` or `outputs` annotates them
    as `shared`, `split` or `state`. A module made with `shard_map` takes and returns whole
    arrays. `options` are those of `shoal.compile`.
    """
    check_keywords(options)
    require("jax", "shoal.from_stablehlo")
    from .program import Imported, annotate_ports, to_module
    from .reader import read_graph

    if isinstance(code, os.PathLike):
        graph = read_graph(Path(code).read_bytes(), Location(os.fspath(code)), entry)
    elif isinstance(code, str | bytes | bytearray):
        graph = read_graph(
            code if isinstance(code, str) else bytes(code), Location("<string>"), entry
        )
    else:
        raise TypeError(f"expected StableHLO text, bytes or a path, but got {type(code).__name__}")
    annotate_ports(graph, inputs, outputs)
    return Imported(graph, to_module(graph, replicas, partitions), options)


def from_jax(
    fn: Callable[..., Any],
    /,
    *example_args: Any,
    donate_argnums: int | Sequence[int] = (),
    **options: Any,
) -> "JaxFunction":
    """Compiles a function built on `jax.shard_map` or `jax.pmap`, for arguments like these.

    The result is called as `fn` is, and has a replica for each device of the mesh. Arguments that
    `fn` or `donate_argnums` donates become state, and Flax NNX objects are updated in place. Other
    shapes compile another program. `options` are those of `shoal.compile`.
    """
    check_keywords(options)
    require("jax", "shoal.from_jax")
    from .functions import JaxFunction

    return JaxFunction(fn, example_args, donate_argnums, options)

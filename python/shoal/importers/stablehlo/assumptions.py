"""`shoal.assume_shared` in a JAX function: a composite op, which is the identity to XLA."""

from typing import Any

import jax
import numpy as np

from shoal._trace.groups import ALL

from .graph import ASSUME_SHARED, along_axes


def is_in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def assume_shared(tree: Any, over: Any) -> Any:
    sizes = dict(jax.sharding.get_abstract_mesh().shape)
    axes = list(sizes) if over is ALL else list(over) if isinstance(over, tuple | list) else [over]
    if any(axis not in list(sizes) or axes.count(axis) > 1 for axis in axes):
        raise ValueError(f"expected some of the mesh axes {list(sizes)}, but got {over!r}")
    identity = jax.lax.composite(lambda x, **_: x, ASSUME_SHARED)
    members = np.array(along_axes(sizes, axes), np.int32)
    assume = jax.custom_jvp(lambda x: identity(x, replica_groups=members))
    # The assumption says nothing about derivatives.
    assume.defjvp(lambda primals, tangents: (assume(*primals), *tangents))
    return jax.tree.map(assume, tree)

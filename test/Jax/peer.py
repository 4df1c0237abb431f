"""JAX on eight CPU devices, as the peer that Shoal's results are compared with."""

import math

import jax
import numpy as np
import shoal
from jax.sharding import Mesh

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
# The peer runs each program once or twice, so its compile time is what counts.
jax.config.update("jax_disable_most_optimizations", True)


def mesh_of(**axes):
    devices = jax.devices()[: math.prod(axes.values())]
    return Mesh(np.reshape(devices, list(axes.values())), tuple(axes))


def _host(x):
    is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.array(jax.random.key_data(x) if is_key else x)


def assert_close(found, expected, tolerance=1e-5):
    """Floats may differ by `tolerance` times the largest element of their array."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, a), b in zip(
        jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True
    ):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), path
        a, b, name = _host(a), _host(b), jax.tree_util.keystr(path)
        if a.dtype.kind in "biu":
            np.testing.assert_array_equal(a, b, err_msg=name)
        else:
            a, b = (x.astype(complex if x.dtype.kind == "c" else float) for x in (a, b))
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, err_msg=name)


def run_jax(fn, *args):
    return (fn if hasattr(fn, "lower") else jax.jit(fn))(*args)


def check(fn, *args, tolerance=1e-5, **options):
    compiled = shoal.from_jax(fn, *args, **options)
    found = compiled(*args)
    assert_close(found, run_jax(fn, *args), tolerance)
    return found

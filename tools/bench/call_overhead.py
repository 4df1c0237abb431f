"""Times one call from Python of a 1 KiB all-reduce on 2 replicas, with the data resident.

The peer is JAX on 2 CPU devices, in the same run. Both wait for the result.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import shoal

PROGRAM = """
func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {
  %sum = shoal.all_reduce add %x : tensor<256xf32>
  return %sum : tensor<256xf32>
}"""
X = np.arange(512, dtype=np.float32).reshape(2, 256)
ROUNDS, CALLS = 9, 500


def with_compile() -> Callable[[], Any]:
    program = shoal.compile(PROGRAM, replicas=2)
    x = program.put(0, X)
    return lambda: program(x)


def with_jit() -> Callable[[], Any]:
    function = shoal.jit(lambda x: shoal.all_reduce(x), replicas=2)
    x = shoal.compile(PROGRAM, replicas=2).put(0, X)
    return lambda: function(x)


def with_jax() -> Callable[[], Any]:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    mesh, rows = jax.make_mesh((2,), ("replica",)), jax.P("replica")
    mapped = jax.shard_map(
        lambda x: jax.lax.psum(x, "replica"), mesh=mesh, in_specs=rows, out_specs=rows
    )
    function, x = jax.jit(mapped), jax.device_put(X, jax.NamedSharding(mesh, rows))
    return lambda: function(x).block_until_ready()


def microseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def main() -> None:
    calls = {"shoal.compile": with_compile(), "shoal.jit": with_jit(), "JAX": with_jax()}
    for call in calls.values():
        np.testing.assert_array_equal(call(), [X[0] + X[1]] * 2)
    rounds = [{name: microseconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(times[name] for times in rounds) for name in calls}
    print(f"{'':15}{'us a call':>10}{'JAX / this':>12}")
    for name, median in medians.items():
        print(f"{name:15}{median:10.1f}{medians['JAX'] / median:12.1f}")


if __name__ == "__main__":
    main()

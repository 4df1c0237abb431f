"""A result is an array, for NumPy and for other libraries."""

import itertools
import operator
import pickle
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal

from .programs import run_python

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
result = shoal.jit(lambda x: x, replicas=2, inputs=shoal.shared(), outputs=shoal.shared())


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "and_"]
)
def test_operators_are_numpys(name):
    apply, a = getattr(operator, name), np.int32([[1, 2], [3, 4]])
    y = result(a)
    for left, right in [(y, y), (y, a), (a, y), (y, a.tolist()), (a.tolist(), y)]:
        expected = apply(*(a if x is y else x for x in (left, right)))
        assert_array_equal(apply(left, right), expected, strict=True)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: 2 * -x + 1,
        lambda x: divmod(abs(x), 2),
        lambda x: x.T.reshape(6).astype(int).cumsum(),
        lambda x: x.mean(axis=0) / x.max(),
        lambda x: np.concatenate([x, np.exp(x)]),
        lambda x: np.linalg.norm(x) + np.sum(x) + np.median(x),
        lambda x: np.where(x > 2, x, np.zeros_like(x)),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: (x.tolist()[1], [x.item(4), 3 in x, x.itemsize]),
        lambda x: [str(x), f"{x}"],
        lambda x: x.view(np.ndarray),
        np.from_dlpack,
    ],
    ids=itertools.count(),
)
def test_functions_and_methods_are_numpys(use):
    assert_array_equal(use(result(X)), use(X), strict=True)


def test_a_scalar_is_a_number():
    loss, count = result(np.float32(1.25)), result(np.int32(2))
    assert (f"{loss}", round(loss, 1), complex(loss), "abc"[count]) == ("1.25", 1.2, 1.25, "c")
    assert f"{result(ml_dtypes.bfloat16(1.5)):.2f}" == "1.50"
    total = loss
    total += loss
    assert (total, loss) == (2.5, 1.25)
    with pytest.raises(TypeError, match="one integer"):
        range(loss)


def test_a_change_in_place_reaches_the_replicas():
    weights = [result(X)]
    kept, view = weights[0].copy(), weights[0].view(np.int32)
    for w in weights:
        w -= 1
        w[0, 1] = 9
    expected = np.float32([[0, 9, 2], [3, 4, 5]])
    assert_array_equal(result(weights[0]).piece(1), expected)
    assert_array_equal(view, expected.view(np.int32))
    assert_array_equal(kept, X)
    for part in kept.T, kept[0], kept[:, 1:], next(iter(kept)):
        with pytest.raises(ValueError, match="read-only"):
            part -= 1
    kept[kept > 3] *= 2
    assert_array_equal(kept, [[1, 2, 3], [8, 10, 12]])
    with pytest.raises(AttributeError, match=r"'ctypes'; np\.asarray"):
        _ = kept.ctypes


@pytest.mark.parametrize("take", [np.transpose, np.real, lambda x: x.mT.swapaxes(0, 1)])
def test_what_numpy_would_make_a_view_of_a_distributed_array_is_a_copy(take):
    x = shoal.array(X, replicas=2)
    copy = take(x)
    x += 1
    copy += 2
    assert_array_equal(np.asarray(x), X + 1)
    assert_array_equal(np.asarray(copy), take(X + 2))


def test_a_traced_function_does_not_close_over_a_result():
    y = result(X[0])
    for function in (lambda x: x + y), (lambda x: y + x):
        with pytest.raises(TypeError, match="has to be an argument"):
            shoal.jit(function, replicas=2)(X)


def test_a_distributed_array_comes_to_the_host_only_when_asked():
    x = shoal.array(X, replicas=2)
    assert_array_equal(np.from_dlpack(x), X)
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist() == X.tolist()
    assert (str(x), str(x.sum())) == (repr(x), "21.0")
    with pytest.raises(TypeError, match="does not take distributed arrays"):
        x.argsort()
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(x, copy=False)


def test_kept_scalars_take_less_than_a_page():
    printed = run_python("""
        def pages():
            return int(open("/proc/self/statm").read().split()[1])

        program = shoal.compile(identity("i32"), replicas=2)
        program(0)
        before = pages()
        kept = [program(i) for i in range(4000)]
        print((pages() - before) / len(kept))
        assert [y.piece(1) for y in kept] == list(range(4000))
    """)
    assert float(printed) < 0.5


@pytest.mark.parametrize("first", ["shoal", pytest.param("jax", marks=pytest.mark.slow)])
def test_jax_takes_results_whichever_is_imported_first(first):
    script = f"""
        import {first}, sys
        assert ("jax" in sys.modules) == {first == "jax"} and "torch" not in sys.modules
        import jax, jax.numpy as jnp, numpy as np, shoal
        same = shoal.jit(lambda x: x, replicas=2, inputs=shoal.shared(), outputs=shoal.shared())
        y = same(np.float32([1, 2]))
        for found in (
            jax.jit(lambda x: 2 * x)(y),
            jax.grad(lambda x: (x * x).sum())(y),
            jax.jit(lambda x: x * y)(2),
            jax.vmap(lambda x: x + x)(y),
            jnp.ones(2) * y + y * jnp.ones(2),
            2 * jax.device_put(y),
            y.at[:].multiply(2),
            2 * jnp.from_dlpack(same(np.array([1, 2], jnp.bfloat16))),
        ):
            assert isinstance(found, jax.Array) and found.tolist() == [2, 4], found
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)


def test_equinox_takes_results_for_weights(tmp_path):
    import equinox as eqx
    import jax

    model = eqx.nn.Linear(3, 1, key=jax.random.key(0))
    trained = jax.tree.map(lambda w: result(np.asarray(w) + 1), model)
    gradients = eqx.filter_jit(eqx.filter_grad(lambda m: m(X[0]).sum()))(trained)
    assert_array_equal(gradients.weight, X[:1])
    eqx.tree_serialise_leaves(tmp_path / "model.eqx", trained)
    for like in (model, trained):
        loaded = eqx.tree_deserialise_leaves(tmp_path / "model.eqx", like)
        assert_allclose(loaded.bias, model.bias + 1)
    with pytest.raises(RuntimeError, match="changed shape"):
        eqx.tree_deserialise_leaves(tmp_path / "model.eqx", [result(X), trained.bias])


@pytest.mark.slow
def test_orbax_saves_results(tmp_path):
    import orbax.checkpoint as ocp

    tree = {"w": result(X), "step": result(np.int32(3)), "tiled": shoal.array(X, replicas=2)}
    expected = {"w": X, "step": np.array(3, np.int32), "tiled": X}
    with ocp.CheckpointManager(tmp_path / "run") as manager:
        manager.save(0, args=ocp.args.StandardSave(tree))
        manager.wait_until_finished()
        for like in (expected, tree):
            restored = manager.restore(0, args=ocp.args.StandardRestore(like))
            np.testing.assert_equal(restored, expected)
    ocp.PyTreeCheckpointer().save(tmp_path / "tree", tree)
    np.testing.assert_equal(ocp.PyTreeCheckpointer().restore(tmp_path / "tree"), expected)


@pytest.mark.slow
def test_pytorch_takes_results_and_gives_arguments():
    import torch

    for convert in (torch.from_dlpack, torch.as_tensor, torch.tensor):
        assert convert(result(X)).tolist() == X.tolist()
    assert torch.from_dlpack(result(X.astype(ml_dtypes.bfloat16))).dtype == torch.bfloat16
    assert_array_equal(result(torch.nn.Parameter(torch.tensor(X))), X)
    assert_array_equal(result(torch.tensor(1j * X).conj().imag), -X)


@pytest.mark.slow
def test_matplotlib_draws_results(tmp_path):
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    losses = [result(x) for x in X[0]]
    for given in (losses, result(X[0])):
        assert_array_equal(axes.plot(given)[0].get_xydata()[:, 1], X[0])
        assert_array_equal(axes.scatter(given, given, c=given).get_offsets()[:, 0], X[0])
        assert_array_equal(axes.hist(given, bins=3)[0], [1, 1, 1])
        assert axes.bar(range(3), given)[2].get_height() == 3
    assert_array_equal(axes.imshow(result(X)).get_array(), X)
    axes.axhline(losses[0])
    axes.figure.savefig(tmp_path / "plot.png")

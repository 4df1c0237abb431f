"""Ufuncs, operators, casts and type promotion, against NumPy."""

import itertools
import math
import operator

import ml_dtypes
import numpy as np
import pytest
import shoal

from .numpy_peer import (
    BFLOAT16,
    DTYPES,
    FAMILIES,
    Case,
    assert_same,
    check,
    check_each,
    pick,
    random_shape,
    sample,
)

# The ufuncs by the families of types that they take.
UFUNCS = {
    "biufc": "add multiply divide absolute equal not_equal logical_and logical_or logical_xor "
    "logical_not isnan isinf isfinite",
    "iufc": "subtract negative positive square sign conjugate power",
    "biuf": "maximum minimum fmax fmin less less_equal greater greater_equal floor ceil trunc",
    "iuf": "floor_divide remainder fmod divmod",
    "biu": "bitwise_and bitwise_or bitwise_xor invert",
    "iu": "left_shift right_shift",
    "fc": "exp expm1 log log1p sqrt sin cos tan tanh reciprocal float_power",
    "f": "exp2 log2 log10 cbrt sinh cosh arcsin arccos arctan arctan2 arcsinh arccosh arctanh "
    "copysign signbit hypot logaddexp rint fabs deg2rad rad2deg radians degrees",
}
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le eq ne ge gt"


def ufuncs_of(family):
    lists = [names for families, names in UFUNCS.items() if family in families]
    return [getattr(np, name) for names in lists for name in names.split()]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        return np.array([1 + 2j, -0.5 + 0.25j, 1.5 - 1j, -2 - 3j], dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, limits.bits, -1, -2, -7]).astype(dtype)
        return np.concatenate([small, np.array([limits.min, limits.max], dtype)])
    return np.array([0, -0.0, 0.3, -0.7, 1, -1, 2.5, -3.5, 7, np.inf, -np.inf, np.nan], dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs_match_numpy_on_all_pairs_of_edge_values(dtype):
    cases, x = [], edges(dtype)
    for ufunc in ufuncs_of(dtype.kind):
        # NumPy refuses negative powers of integers.
        y = x[(x >= 0) & (x < 2**62)] if ufunc is np.power and dtype.kind in "iu" else x
        cases.append(Case((ufunc, x.dtype), ufunc, (x[:, None], y) if ufunc.nin == 2 else (x,)))
    check(cases)


def test_bfloat16_ufuncs_round_the_float32_result_once():
    x = edges(BFLOAT16)

    def rounded(ufunc):
        def reference(*operands):
            exact = ufunc(*(x.astype(np.float32) for x in operands))
            return exact if exact.dtype == bool else exact.astype(BFLOAT16)

        return Case(ufunc, ufunc, (x[:, None], x)[-ufunc.nin :], reference)

    ufuncs = [ufunc for ufunc in ufuncs_of("f") if ufunc not in (np.divmod, np.float_power)]
    check([rounded(ufunc) for ufunc in ufuncs])


def test_zeros_keep_numpys_signs():
    x = np.array([0.0, -0.0, 2, -2, 4, -4])
    functions = [np.floor_divide, np.remainder, lambda a, b: np.sign(a) * b]
    signs = [lambda a, b, f=f: np.signbit(f(a, b)) for f in functions]
    check_each(signs, x[:, None], x[2:])


def test_random_operators_broadcast_and_promote(rng):
    cases = []
    while len(cases) < 60:
        function, shape = getattr(operator, pick(rng, OPERATORS.split())), random_shape(rng)
        operands = [
            sample(
                rng, [pick(rng, [1, n, n]) for n in shape[rng.integers(4) :]], pick(rng, DTYPES)
            ),
            pick(rng, [sample(rng, shape, pick(rng, DTYPES))] * 4 + [3, 1.5, True]),
        ]
        operands = operands[:: pick(rng, [1, -1])]
        try:
            with np.errstate(all="ignore"):
                expected = function(*operands)
        except (TypeError, ValueError):
            continue
        if not any(map(np.iscomplexobj, operands)) or function.__name__ in ("add", "mul", "eq"):
            cases.append(Case((function, operands, expected), function, tuple(operands)))
    check(cases)


@pytest.mark.parametrize(
    "function", [np.add, np.divide, np.arctan2, np.less, np.left_shift, np.where]
)
def test_every_pair_of_types_promotes_as_in_numpy(function):
    operands = [np.ones(2, dtype) for dtype in DTYPES] + [1, 1.0, 1j, True, np.float64(1)]
    prefix = [np.array([True, False])] if function is np.where else []

    def outcome(*pair):
        try:
            return function(*prefix, *pair).dtype
        except TypeError:
            return None

    @shoal.jit(replicas=1, inputs=shoal.shared())
    def compare(traced):
        for (a, x), (b, y) in itertools.product(zip(operands, traced, strict=True), repeat=2):
            if function is not np.less or not (np.iscomplexobj(a) or np.iscomplexobj(b)):
                assert outcome(x, y) == outcome(x, b) == outcome(a, y) == outcome(a, b), (a, b)

    compare.lower(operands)


def test_bfloat16_promotes_like_float16_and_meets_it_in_float32():
    @shoal.jit(replicas=1, inputs=shoal.shared())
    def compare(x):
        others = [2, 2.5, np.int8(1), np.float16(1), np.int32(1), np.float32(1)]
        expected = [BFLOAT16] * 3 + ["float32", "float64", "float32"]
        assert [(x * other).dtype for other in others] == expected

    compare.lower(np.ones(2, BFLOAT16))


def test_arithmetic_on_python_numbers_stays_weak():
    check_each(
        [
            lambda x, rate, n: x * (rate * 2 / n),
            lambda x, rate, n: x * np.sqrt(rate),
            lambda x, rate, n: x.astype(np.int8) + (n - 1),
            lambda x, rate, n: np.where(x > 1, rate, x),
        ],
        np.arange(3, dtype=np.float32),
        0.1,
        3,
    )


def test_integers_compare_by_value():
    check_each(
        [
            lambda u, s, n: [u < s, s < u, u == s, s >= u],
            lambda u, s, n: [u > n, u.astype(np.uint8) > n, u == 2**64 - 1],
            lambda u, s, n: [u.astype(np.uint8) == -1, s.astype(np.int8) < 1000],
        ],
        np.array([0, 5, 2**63, 2**64 - 1], np.uint64),
        np.array([[-1], [5], [2**63 - 1]]),
        -1,
    )


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_casts_match_numpy():
    cases = []
    for source, target in itertools.product([*DTYPES, BFLOAT16], repeat=2):
        wraps = source.kind in "iu" and target.kind in "iub"
        x = edges(source) if wraps else np.array([0, 1, 2.75, 100]).astype(source)
        cases.append(Case((source, target), lambda x, target=target: x.astype(target), (x,)))
    check(cases)


def test_fp8_values_can_be_moved():
    x = np.array([[1, 2], [0.5, -4]], ml_dtypes.float8_e4m3fn)
    moved = np.asarray(shoal.jit(lambda x: x[::-1], replicas=2)(x))
    assert moved.dtype == x.dtype
    assert moved.tobytes() == x[:, ::-1].tobytes()


def test_selecting_and_rounding(rng):
    x = np.array([-2.345, -0.5, 0.5, 1.5, 17.25, np.nan], np.float32)
    check_each(
        [
            lambda x, n, z: [np.clip(x, -1, 1), x.clip(min=0), np.clip(n, 1.5, None)],
            lambda x, n, z: [np.clip(n, -5, 300), np.clip(x, n, 9)],
            lambda x, n, z: [np.where(n, x, 1), np.where(x > 0, 1, 2.5)],
            lambda x, n, z: [np.round(x), x.round(1), np.round(n, -1), np.round(x, -1)],
            lambda x, n, z: [z.real, z.imag, z.conj(), x.imag, z**2, -x, abs(z), ~n, +n],
            lambda x, n, z: [np.multiply(n, n, dtype=np.float32), *divmod(7, n), x**0.5, 2**x],
        ],
        x,
        np.arange(6, dtype=np.uint8) * 7,
        sample(rng, 3, "complex64"),
    )


def test_erf_matches_the_math_module():
    x = np.linspace(-4, 4, 17)
    reference = lambda x: np.vectorize(math.erf)(x).astype(x.dtype)  # noqa: E731
    check([Case(t, shoal.erf, (x.astype(t),), reference) for t in FAMILIES["f"]])


@pytest.mark.parametrize("function", [np.add, np.divide, np.less, np.hypot, np.logical_or])
def test_the_dtype_keyword_casts_only_what_numpy_casts(function):
    operands = [np.ones(2, dtype) for dtype in ("?", "u1", "i4", "f8")] + [1, 0.5]

    def outcome(x, y, dtype):
        try:
            return function(x, y, dtype=dtype).dtype
        except TypeError:
            return None

    @shoal.jit(replicas=1, inputs=shoal.shared())
    def compare(traced):
        pairs = list(zip(operands, traced, strict=True))
        for (a, x), (b, y), dtype in itertools.product(pairs[:4], pairs, ["?", "u2", "i4", "f4"]):
            assert str(outcome(x, y, dtype)) == str(outcome(a, b, dtype)), (a, b, dtype)

    compare.lower(operands)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint64"])
@pytest.mark.parametrize(
    "function",
    [np.add, lambda x, n: x.clip(n), lambda x, n: np.clip(x, 1, n), np.less],
    ids=["add", "lower bound", "upper bound", "less"],
)
def test_an_int_argument_is_refused_where_numpy_refuses_it(function, dtype):
    x = np.array([0, 5, 127], dtype)
    jitted = shoal.jit(
        lambda x, n: function(x, n), replicas=1, inputs=shoal.shared(), outputs=shoal.shared()
    )
    for n in (3, -129, -128, -1, 127, 128, 255, 256, 300, 2**63):
        try:
            expected = function(x, n)
        except OverflowError:
            with pytest.raises(OverflowError, match=rf"elementwise.py:\d+: argument 'n'.* {n} "):
                jitted(x, n)
        else:
            assert_same(jitted(x, n), expected, n)


def test_an_int_that_is_computed_from_arguments_is_checked_too():
    add = shoal.jit(lambda x, n: x + (n * 2 + 1), replicas=1, inputs=shoal.shared())
    assert_same(add(np.int8(0), 63), np.int8([127]), "fits")
    with pytest.raises(OverflowError, match=r"argument 'n'.* 129 .*int8"):
        add(np.int8(0), 64)


def test_a_negative_power_of_an_int_is_refused_and_not_zero():
    decay = shoal.jit(lambda x, step: x * 2 ** -(step // 10), replicas=1, inputs=shoal.shared())
    with pytest.raises(ValueError, match=r"elementwise.py:\d+: argument 'step'.*-3.*float base"):
        decay(np.float32(3), 30)
    assert_same(decay(np.float32(3), 9), np.float32([3]), "to the power of 0")


def test_astype_wraps_an_int_argument():
    assert int(shoal.jit(lambda n: n.astype("u1"), replicas=1, outputs=shoal.shared())(300)) == 44

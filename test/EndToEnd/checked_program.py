"""Builds a one-replica program from MLIR snippets, each with the value that NumPy expects.

program = CheckedProgram()
x = program.input(array)
program.expect(-array, f"arith.negf {x} : {x.type}")
program.check(tools)
"""

import re

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
ELEMENTS = {
    np.dtype(np.bool_): "i1",
    np.dtype(np.complex64): "complex<f32>",
    np.dtype(ml_dtypes.float8_e4m3fn): "f8E4M3FN",
    BF16: "bf16",
}


def element_of(dtype):
    dtype = np.dtype(dtype)
    return ELEMENTS.get(dtype, f"{'f' if dtype.kind == 'f' else 'i'}{dtype.itemsize * 8}")


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element_of(array.dtype)}>"


class Value(str):
    """A tensor's name in the program, with its type and its contents."""

    def __new__(cls, name, array):
        value = super().__new__(cls, name)
        value.array, value.type = array, type_of(array)
        return value


def typed(*values):
    return f"{', '.join(values)} : {', '.join(value.type for value in values)}"


class CheckedProgram:
    def __init__(self):
        self.inputs, self.lines, self.results = [], [], []

    def input(self, array):
        self.inputs.append(Value(f"%in{len(self.inputs)}", np.asarray(array)))
        return self.inputs[-1]

    def index(self, number):
        """Returns the name of an `index` that the compiler does not know."""
        source = self.input(np.int64(number))
        self.lines.append(f"{source}_i64 = tensor.extract {source}[] : {source.type}")
        self.lines.append(f"{source}_index = arith.index_cast {source}_i64 : i64 to index")
        return f"{source}_index"

    def let(self, array, text):
        """Adds an op that makes `array`. `$T` in its text is that type, and `$E` the element's."""
        value = Value(f"%v{len(self.lines)}", np.asarray(array))
        text = text.replace("$T", value.type).replace("$E", element_of(value.array.dtype))
        self.lines.append(f"{value} = {text}")
        return value

    def expect(self, array, text, tolerance=0):
        """Like `let`, and the program returns the value."""
        self.results.append((self.let(array, text), text, tolerance))
        return self.results[-1][0]

    def empty(self, like):
        return self.let(like, "tensor.empty() : $T")

    def splat(self, like, number):
        return self.let(np.full_like(like, number), f"arith.constant dense<{number:e}> : $T")

    def named(self, name, array, *inputs, tail="-> $T", tolerance=0, out=None):
        """Expects `array` of a named linalg op, which starts from `out` or from zeros."""
        array = np.asarray(array)
        operands = f"ins({typed(*inputs)}) outs({out or self.empty(array)} : $T)"
        return self.expect(array, f"linalg.{name} {operands} {tail}", tolerance)

    def text(self):
        results = [value for value, _, _ in self.results]
        arguments = ", ".join(f"{value}: {value.type}" for value in self.inputs)
        types = ", ".join(value.type for value in results)
        body = "\n".join([*self.lines, f"return {typed(*results)}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def check(self, tools, *options):
        """Runs the program, and compares each result."""
        arrays = [value.array[np.newaxis] for value in self.inputs]
        options = ["--replicas", 1, *options]
        outputs = tools.run(self.text(), arrays, *options, results=len(self.results)).outputs
        for output, (value, text, tolerance) in zip(outputs, self.results, strict=True):
            actual, expected = output.view(value.array.dtype), value.array[np.newaxis]
            label = re.sub(r"\s+", " ", text)[:200]
            if expected.dtype.kind == "V":
                actual, expected = actual.astype(np.float32), expected.astype(np.float32)
            if tolerance:
                np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=label)
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=label, strict=True)

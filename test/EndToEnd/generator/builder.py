"""Writes ops as text and keeps what each one means, so that NumPy can run them afterwards.

The model runs all replicas at once: the data of a value has one row for each.
"""

import itertools
import math
import textwrap
from dataclasses import dataclass

import numpy as np

from . import model


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    element: str

    def __str__(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"

    @property
    def count(self):
        return math.prod(self.shape)

    def with_shape(self, shape):
        return Tensor(tuple(shape), self.element)


@dataclass(frozen=True)
class Value:
    name: str
    type: Tensor | str

    def __str__(self):
        return self.name


def commas(items):
    return ", ".join(map(str, items))


def types_of(values):
    return commas(value.type for value in values)


class Module:
    """What all the blocks of one program share."""

    def __init__(self, rng, replicas, *, whole_numbers):
        self.rng = rng
        self.replicas = replicas
        self.functions = []
        # Set by a run of the model that met a float sum whose order matters.
        self.rounded = False
        self._whole_numbers = whole_numbers
        self._numbers = np.random.default_rng(rng.getrandbits(64))
        self._serial = itertools.count()

    def name(self, prefix):
        return f"{prefix}{next(self._serial)}"

    def value(self, type_):
        return Value(self.name("%v"), type_)

    def sample(self, shape, element):
        dtype = model.DTYPES[element]
        if element == "i1":
            return np.asarray(self._numbers.random(shape) < 0.6)
        if element in model.INTEGERS or element in model.FP8S:
            bits = self._numbers.bytes(math.prod(shape) * dtype.itemsize)
            return np.frombuffer(bits, np.uint8).view(dtype).reshape(shape)
        if element in model.COMPLEXES:
            halves = self.sample((*shape, 2), element.removeprefix("complex<").removesuffix(">"))
            return halves.view(dtype)[..., 0]
        if self._whole_numbers:
            return np.asarray(self._numbers.integers(-3, 4, shape)).astype(dtype)
        special = self._numbers.choice([1, np.nan, np.inf], shape, p=[0.99, 0.005, 0.005])
        return np.asarray(self._numbers.normal(size=shape) * special).astype(dtype)


class Block:
    """A list of ops.

    values:   the tensors in scope.
    together: groups whose members all reach this block, or all do not.
    seed:     a `tensor<i32>` that differs between replicas, for choices made at run time.
    counter:  the index of the closest loop, if any.
    """

    def __init__(self, module, values, together, seed, counter=None, depth=0):
        self.module = module
        self.rng = module.rng
        self.values = list(values)
        self.together = together
        self.seed = seed
        self.counter = counter
        self.depth = depth
        self._lines = []
        self._meanings = []

    def emit_many(self, text, types, meaning):
        """Adds an op. `meaning` gets the data of all values so far, and returns the results'."""
        results = [self.module.value(type_) for type_ in types]
        self._lines.append(f"{commas(results)} = {text}")
        self._meanings.append((results, meaning))
        return results

    def emit(self, text, type_, meaning, *operands):
        """Adds an op with one result. `meaning` gets the data of the `operands`."""
        return self.emit_many(text, [type_], lambda data: [meaning(*map(data.get, operands))])[0]

    def constant(self, number):
        rows = np.full(self.module.replicas, number)
        return self.emit(f"arith.constant {number} : index", "index", lambda: rows)

    def pick(self, type_=None):
        """Picks a tensor in scope, more often a recent one."""
        choices = [value for value in self.values if type_ in (None, value.type)]
        return self.rng.choice(choices[-3:] if self.rng.random() < 0.5 else choices)

    def text(self, terminator, results):
        lines = [*self._lines, f"{terminator} {commas(results)} : {types_of(results)}"]
        return "{\n" + textwrap.indent("\n".join(lines), "  ") + "\n}"

    def run(self, data, arguments, results):
        """Runs the model on the `arguments`, pairs of value and data, and returns `results`."""
        data = {**data, **dict(arguments)}
        for values, meaning in self._meanings:
            for value, rows in zip(values, meaning(data), strict=True):
                if isinstance(value.type, Tensor):
                    assert rows.shape == (self.module.replicas, *value.type.shape), value
                    assert rows.dtype == model.DTYPES[value.type.element], value
                data[value] = rows
        return [data[result] for result in results]

"""A compiled program, as a function of arrays."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from .._native import Executable, Image, Tensor
from .._trace.dtypes import DType, describe, dtype_of, family
from .forms import Form, form_of
from .resident import Places, Resident, check_source, find_places, scatter
from .sources import Source, as_source

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_LARGEST = {np.dtype(x): float(np.finfo(x).max) for x in (np.float16, np.float32)}


class Parameter(NamedTuple):
    """An argument or a result."""

    name: str
    form: Form
    is_state: bool


def _parameters(tensors: list[Tensor], replicas: int) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(x.name, form_of(dtype_of(x.element), x, replicas), x.next is not None)
        for x in tensors
    )


def _from_literal(value: Any, dtype: DType) -> npt.NDArray[Any]:
    """Makes an array of Python's numbers for a dtype, which must not be of a lower kind."""
    if type(value) is float and abs(value) < _LARGEST.get(dtype, 0):
        return np.asarray(value, dtype)
    found = np.asarray(value)
    if found.dtype == dtype:
        return found
    if found.size and _KINDS.get(found.dtype.kind, len(_KINDS)) > _KINDS[family(dtype)]:
        raise TypeError(f"expected values that {dtype} holds, but got {found.dtype}")
    if family(dtype) in "fc":
        # These are converted as an array of them is.
        return found.astype(complex if found.dtype.kind == "c" else float, copy=False)
    if dtype.kind == "i" and found.size and found.min() >= 0:
        dtype = np.dtype(f"u{dtype.itemsize}")
    return np.array(found.tolist(), dtype)


class Program:
    """What `shoal.compile` returns. A call takes one step, and returns a result or a tuple."""

    def __init__(self, image: Image, devices: list[int], words: Sequence[str]) -> None:
        self._image = image
        self._devices = devices
        self._executable = Executable(image, devices, words)
        self.replicas = image.replicas
        self.backend = image.backend
        self.arguments = _parameters(image.arguments(), image.replicas)
        self.results = _parameters(image.results(), image.replicas)
        self._keys = [argument.form.key for argument in self.arguments]
        self._forms = [result.form for result in self.results]
        self._states = sum(argument.is_state for argument in self.arguments)

    @property
    def report(self) -> dict[str, Any]:
        """The memory and the calls of one step."""
        report: dict[str, Any] = json.loads(self._image.report())
        return report

    @cached_property
    def places(self) -> Places:
        return find_places(self.replicas, self.backend, self._devices or None)

    @cached_property
    def _packed(self) -> set[int]:
        return {n for n in range(len(self._keys)) if self._executable.model(n).is_packed}

    def set_result_dtypes(self, dtypes: Sequence[npt.DTypeLike]) -> None:
        """Makes later results have other dtypes of the same sizes, such as unsigned ones."""
        pairs = zip(self.results, dtypes, strict=True)
        self.results = tuple(x._replace(form=x.form.with_dtype(dtype)) for x, dtype in pairs)
        self._forms = [result.form for result in self.results]

    def put(self, position: int, value: object) -> Resident:
        """Copies a value to the replicas, laid out for the argument at `position`."""
        return scatter(self._source(position, value), self.arguments[position].form, self.places)

    def model(self, position: int) -> Resident:
        """Returns an array with no value that is laid out as the argument at `position` is."""
        form = self.arguments[position].form
        return Resident(self._executable.model(position), form, self.places)

    def _source(self, position: int, value: object) -> Source:
        name, form, _ = self.arguments[position]
        if isinstance(value, Resident):
            value.storage.check(f"argument '{name}'")
        try:
            if isinstance(value, int | float | complex) and not isinstance(value, np.generic):
                value = _from_literal(value, form.dtype)
                if form.shape and not form.piece_shape:
                    value = np.full(form.shape, value)
            elif isinstance(value, list | tuple):
                value = _from_literal(value, form.dtype)
            return check_source(as_source(value), form)
        except TypeError as error:
            raise TypeError(f"argument '{name}': {error}") from None
        except (ValueError, OverflowError, BufferError) as error:
            raise ValueError(f"argument '{name}': {error}") from None

    def run(self, values: Sequence[Any]) -> list[Resident]:
        """Takes one step, with a flat list of arguments and of results."""
        if len(values) != len(self._keys):
            names = ", ".join(argument.name for argument in self.arguments)
            raise TypeError(f"expected the arguments ({names}), but got {len(values)} values")
        places = self.places
        storages: list[Any] = []
        converted_state = []
        host_states = 0
        for value, key in zip(values, self._keys, strict=False):
            if isinstance(value, Resident):
                if value.form.key is key and value.places == places:
                    storages.append(value.storage)
                    continue
                if self.arguments[len(storages)].is_state:
                    converted_state.append(value.storage)
            elif self.arguments[len(storages)].is_state:
                host_states += 1
            # What is packed goes straight to its chunk, without a whole copy on each replica.
            position = len(storages)
            storages.append(None if position in self._packed else self.put(position, value).storage)
        if self._packed:
            moved = self._executable.pack(
                storages, places, lambda n: self._source(n, values[n]).data
            )
            for position, storage in moved:
                if self.arguments[position].is_state and storages[position] is not None:
                    converted_state.append(storages[position])
                storages[position] = storage
        lags = bool(converted_state) or 0 < host_states < self._states
        results = zip(self._executable.run(storages, lags), self._forms, strict=False)
        for storage in converted_state:
            storage.donate()
        return [Resident(storage, form, places) for storage, form in results]

    def __call__(self, *values: object) -> Any:
        results = self.run(values)
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        def listed(parameters: Sequence[Parameter]) -> str:
            return ", ".join(
                f"{x.name}: {describe(x.form.shape, x.form.dtype)}" for x in parameters
            )

        return f"Program(({listed(self.arguments)}) -> ({listed(self.results)}))"

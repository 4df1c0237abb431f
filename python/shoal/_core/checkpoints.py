"""Saves and loads trees of arrays, as `.safetensors` files of whole tensors."""

import math
import os
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _native
from .._trace.dtypes import DType, Shape, describe, dtype_of, element_type, supported
from .._trace.trees import Tree, flatten, paths, unflatten
from .program import Program
from .resident import Resident, check_dtype, scatter
from .sources import as_source, bytes_of


def _named_leaves(tree: Tree) -> dict[str, Any]:
    named = {}
    for path, leaf in zip(paths(tree), flatten(tree)[0], strict=True):
        key = path or "value"
        if key in named:
            raise ValueError(f"expected a name of its own for each array, but two are '{key}'")
        named[key] = leaf
    return named


def _type_of(key: str, leaf: Any) -> tuple[Shape, DType]:
    array = leaf if isinstance(leaf, Resident) else np.asarray(leaf)
    try:
        return array.shape, supported(array.dtype)
    except TypeError as error:
        raise TypeError(f"'{key}': {error}") from None


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Writes arrays in nested dicts, lists and tuples, under names such as `layers.0.bias`.

    The file appears whole or not at all. If an array's replicas are processes, each of them must
    call this, and the first writes the file.
    """
    named = _named_leaves(tree)
    entries = []
    for key, leaf in named.items():
        if isinstance(leaf, Resident):
            leaf.storage.check(f"'{key}'")
        shape, dtype = _type_of(key, leaf)
        entries.append(
            (key, "u" * (dtype.kind == "u") + element_type(dtype), dtype.itemsize, shape)
        )

    def fetch(position: int) -> npt.NDArray[np.uint8]:
        array = np.asarray(named[entries[position][0]])
        return bytes_of(np.asarray(array, supported(array.dtype), order="C"))

    places = (leaf.places for leaf in named.values() if isinstance(leaf, Resident))
    spread = next((x for x in places if _native.ELSEWHERE in x), None)
    if spread is None:
        _native.write_safetensors(os.fsencode(path), entries, fetch)
        return
    _native.agree(f"saves {len(entries)} arrays")
    try:
        if spread[0] == _native.ELSEWHERE:
            for position in range(len(entries)):
                fetch(position)
        else:
            _native.write_safetensors(os.fsencode(path), entries, fetch)
    except _native.Error as error:
        _native.abandon_job(str(error).encode(errors="replace"))
    _native.agree("has saved")


def _view(element: str, shape: list[int], data: npt.NDArray[np.uint8]) -> npt.NDArray[Any]:
    if element.startswith("'"):
        raise TypeError(f"expected a type that tensors hold, but got {element}")
    dtype = dtype_of(element.removeprefix("u"))
    if element.startswith("u"):
        dtype = np.dtype(f"u{dtype.itemsize}")
    return data[: math.prod(shape) * dtype.itemsize].view(dtype).reshape(shape)


def _restore(stored: npt.NDArray[Any], key: str, like: Any, packer: _native.Packer) -> Any:
    shape, dtype = _type_of(key, like)
    if stored.shape != shape:
        raise ValueError(
            f"expected {describe(shape, dtype)}, but got {describe(stored.shape, stored.dtype)}"
        )
    check_dtype(stored.dtype, dtype)
    if isinstance(like, Resident) and like.storage.is_packed:
        return like.with_storage(packer.scatter(like.storage, as_source(stored).data, like.places))
    if isinstance(like, Resident):
        return like.with_storage(scatter(as_source(stored), like.form, like.places).storage)
    copy = stored.view(dtype).copy()
    return copy.item() if type(like) in (bool, int, float, complex) else copy


def load(path: str | os.PathLike[str], like: Tree = None) -> Tree:
    """Returns a tree with the structure of `like`, or without it a dict of NumPy arrays.

    Where `like` has an array on the replicas, even one that was given up, the loaded array is laid
    out in the same way. The file may hold other arrays too. If `like` is a program, this returns
    its state, and those of its other arguments that the file holds, by name and ready to be passed.
    """
    stored = _native.read_safetensors(os.fsencode(path))
    if isinstance(like, Program):
        like = {
            argument.name: like.model(position)
            for position, argument in enumerate(like.arguments)
            if argument.is_state or argument.name in stored
        }
    named = dict.fromkeys(stored) if like is None else _named_leaves(like)
    if missing := [key for key in named if key not in stored]:
        raise ValueError(f"{os.fspath(path)}: expected the arrays {missing}, but it lacks them")
    loaded = {}
    packer = _native.Packer()
    for key, leaf in named.items():
        element, shape, data, release = stored[key]
        try:
            array = _view(element, shape, data)
            loaded[key] = array.copy() if like is None else _restore(array, key, leaf, packer)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{os.fspath(path)}: '{key}': {error}") from None
        release()
    return loaded if like is None else unflatten(flatten(like)[1], loaded.values())

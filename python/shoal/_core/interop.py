"""Registers results with the libraries that look arrays up by class, without importing them."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

import numpy as np

from .resident import Resident


def _register_with_jax(jax: Any) -> None:
    """Lets a result be an argument of `jax.jit` and `jax.grad`. JAX has no public way."""
    core, dtypes = jax._src.core, jax._src.dtypes
    core.pytype_aval_mappings[Resident] = core.pytype_aval_mappings[np.ndarray]
    dtypes.register_canonicalize_value_handler(
        Resident, lambda x: dtypes.canonicalize_value(np.asarray(x))
    )


def _register_with_orbax(orbax: Any) -> None:
    """A result is stored as a NumPy array, so restoring it does not take Shoal."""
    registry = orbax._src.serialization.type_handler_registry.GLOBAL_TYPE_HANDLER_REGISTRY
    registry.add(Resident, registry.get(np.ndarray), override=True, ignore_warnings=True)


def _register_with_equinox(equinox: Any) -> None:
    """Lets results be the `like` of `tree_deserialise_leaves`, which then gives NumPy arrays."""
    make_check = equinox._serialisation._assert_same

    def check(jax_type: type, path: object, new: object, old: object) -> None:
        if isinstance(old, Resident):
            old = np.broadcast_to(np.zeros((), old.dtype), old.shape)
        make_check(jax_type)(path, new, old)

    equinox._serialisation._assert_same = lambda jax_type: partial(check, jax_type)


_LIBRARIES: dict[str, Callable[[Any], None]] = {
    "equinox": _register_with_equinox,
    "jax": _register_with_jax,
    "orbax.checkpoint": _register_with_orbax,
}


def _register(name: str) -> None:
    # A release that lacks these tables must still import. It then refuses results by their class.
    with suppress(AttributeError):
        _LIBRARIES[name](sys.modules[name])


class _Watcher:
    """Finds a library as it would be found anyway, and registers with it once it has run."""

    def __init__(self) -> None:
        self._sought: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _LIBRARIES or name in self._sought:
            return None
        self._sought.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._sought.remove(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(name)

            loader.exec_module = execute_and_register
        return spec


def register_results() -> None:
    for name in _LIBRARIES.keys() & sys.modules.keys():
        _register(name)
    sys.meta_path.insert(0, _Watcher())

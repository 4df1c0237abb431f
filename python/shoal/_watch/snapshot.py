"""Follows what a function's code reads, through its closure, globals and defaults.

It goes on through attributes and items, and into each function that it finds. Of an object that
the code passes on, it takes each attribute whose name that code uses on an unknown object.
"""

import array
import builtins
import inspect
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property, partial, partialmethod
from operator import getitem
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from .._core.resident import Resident
from .._trace import Traced
from .checks import GENERATORS, Checks, generator_state
from .reads import Item, Path, find_reads

_MISSING = object()
_PLAIN = (type(None), int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
_DICTS = (dict, MappingProxyType)
_CONTAINERS = (*_DICTS, list, tuple, set, frozenset, deque)
_METHODS = (MethodType, BuiltinMethodType)
# What these take of an array or a container does not depend on its elements.
_DESCRIPTIONS = ("shape", "dtype", "ndim", "size", "__len__")
_APPENDS = ("append", "extend", "add")
# Code that uses one of these may read any attribute.
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
# The special methods that using an object does not run.
_LIFECYCLE = ("__init__", "__post_init__", "__new__", "__repr__", "__str__", "__del__")
# The objects of these packages are immutable, but for their caches.
_CLOSED = ("shoal", "numpy", "jax", "jaxlib")
# These are not the user's even if one of their functions is traced, such as Flax's `apply`.
_LIBRARIES = {*_CLOSED, "flax", "equinox", "optax", "haiku", *sys.stdlib_module_names}


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return _MISSING


def _classes(x: object) -> tuple[type, ...]:
    return (x if isinstance(x, type) else type(x)).__mro__


def _stored(x: object) -> Iterator[str]:
    """Yields the names of the attributes that an object holds itself."""
    yield from getattr(x, "__dict__", ())
    for kind in type(x).__mro__:
        if "__slots__" in vars(kind):
            yield from (k for k, v in vars(kind).items() if isinstance(v, MemberDescriptorType))


class Snapshot(Checks):
    def __init__(self, roots: Iterable[tuple[str, object]], home: object) -> None:
        """The package of the module `home` is the user's, even if it is installed."""
        super().__init__()
        self._home = _package(home)
        self._is_reflective = False
        # For each attribute of an unknown object, what is then taken of it.
        self._uses: dict[str, dict[Path, None]] = {}
        self._passed: list[tuple[str, object]] = []
        # It also keeps alive each object whose `id` is a fact.
        self._seen: dict[Hashable, object] = {}
        self._pending: deque[tuple[str, Any, Path]] = deque((*x, ()) for x in roots)
        while self._pending:
            while self._pending:
                self._follow(*self._pending.popleft())
            for name, x in self._passed:
                self._pending += [
                    (name, x, path) for path in self._paths_into(x) if self._is_new(x, "use", path)
                ]

    def _is_new(self, x: object, *aspect: Hashable) -> bool:
        is_new = (id(x), aspect) not in self._seen
        self._seen[id(x), aspect] = x
        return is_new

    def _is_users(self, module: object) -> bool:
        if _package(module) in _LIBRARIES:
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return _package(module) == self._home or "-packages/" not in file

    def _bind(self, name: str, getter: Callable[[], Any], path: Path = ()) -> None:
        """Watches one variable, attribute or item, and goes on from its value."""
        value = getter()
        if not isinstance(value, ModuleType) or self._is_users(value.__name__):
            self.add_binding(getter, value)
        self._pending.append((name, value, path))

    def _use(self, path: Path) -> None:
        """Notes what is taken of an unknown object."""
        for n, step in enumerate(path):
            if isinstance(step, str):
                self._uses.setdefault(step, {})[path[n + 1 :]] = None
                return

    def _follow(self, name: str, x: Any, path: Path) -> None:
        if x is _MISSING or isinstance(x, _PLAIN):
            spelled = x.tobytes() if isinstance(x, np.generic) else x if type(x) is int else repr(x)
            self.facts.append((name, (type(x), spelled)))
        elif isinstance(x, Traced):
            # What an earlier trace left behind is set before it is read, or else tracing fails.
            self.facts.append((name, Traced))
        elif not self._is_new(x, path):
            self.facts.append((name, self._seen.setdefault((id(x), "name"), name)))
        elif isinstance(x, ModuleType) and not self._is_users(x.__name__):
            self.facts.append((name, x.__name__))
            for step in path:
                x = getattr(x, str(step), None) if isinstance(x, ModuleType) else None
            # Functions such as np.random.normal are methods of a global generator.
            if isinstance(x, _METHODS) and isinstance(x.__self__, GENERATORS):
                self._pending.append((".".join(map(str, (name, *path))), x.__self__, ()))
        elif not path:
            self._seen.setdefault((id(x), "name"), name)
            self._visit(name, x)
        elif not self._step(name, x, path[0], path[1:]):
            self._use(path[1:])
            self._pending.append((name, x, ()))

    def _step(self, name: str, x: Any, step: str | Item, rest: Path) -> bool:
        """Takes an item or an attribute. Returns false if that may read any part of `x`."""
        if isinstance(step, Item):
            name = f"{name}[{step.key!r}]"
            if type(x) is dict:
                self._bind(name, partial(x.get, step.key, _MISSING), rest)
            elif type(x) in (list, tuple) and step.key in range(-len(x), len(x)):
                self._bind(name, partial(getitem, x, step.key), rest)
            else:
                return False
            return True
        if step in _DESCRIPTIONS and isinstance(x, Resident | np.ndarray):
            self.facts.append((name, (x.shape, x.dtype)))
            return True
        if type(x) in _CONTAINERS:
            if step == "__len__":
                self.add_value(name, x.__len__)
            return step == "__len__" or step in _APPENDS
        found = inspect.getattr_static(x, step, _MISSING)
        is_stored = not isinstance(x, type) and step in getattr(x, "__dict__", ())
        if found is _MISSING and hasattr(type(x), "__getattr__"):
            self._use((step, *rest))
            return False
        if is_stored or isinstance(found, MemberDescriptorType) or not hasattr(found, "__get__"):
            self._bind(f"{name}.{step}", partial(getattr, x, step, _MISSING), rest)
            return True
        self._use(rest)
        if hasattr(x, "__dict__") and not isinstance(x, type):
            self._bind(f"{name}.{step}", partial(vars(x).get, step))
        owners = [k for k in _classes(x) if step in vars(k) and self._is_users(k.__module__)]
        for kind in owners:
            self.add_binding(partial(vars(kind).get, step), member := vars(kind)[step])
            self._visit_member(name, x, member)
        return bool(owners)

    def _visit_member(self, name: str, x: object, member: Any) -> None:
        """Visits a method or a property of one of the user's classes, as called on `x`."""
        member = member.fget if isinstance(member, property) else member
        if isinstance(member, FunctionType) and not isinstance(x, type):
            self._visit_function(member, name, x)
            return
        if isinstance(member, staticmethod | classmethod):
            member = member.__func__
        elif isinstance(member, cached_property | partialmethod):
            member = member.func
        self._pending += [(name, member, ()), (name, x, ())]

    def _visit_function(self, f: FunctionType, name: str = "", owner: object = _MISSING) -> None:
        if not self._is_new(f, "call", id(owner)):
            return
        code = f.__code__
        self.facts.append((code.co_name, code))
        cells = dict(zip(code.co_freevars, f.__closure__ or (), strict=True))
        getters = {variable: partial(_contents, cell) for variable, cell in cells.items()}
        is_users = self._is_users(f.__globals__.get("__name__"))
        is_direct = is_users and code.co_argcount and "__class__" not in cells
        own = code.co_varnames[0] if is_direct and owner is not _MISSING else None
        if owner is not _MISSING and own is None:
            self._pending.append((name, owner, ()))
        if not is_users:
            # A library's wrapper, such as that of `shoal.grad`, closes over the user's function.
            self._pending += [(k, x, ()) for k, get in getters.items() if callable(x := get())]
            return
        for kind, variable, path in find_reads(code):
            self._is_reflective |= not _REFLECTION.isdisjoint((variable, *path))
            if kind == "global" and (variable in f.__globals__ or not hasattr(builtins, variable)):
                self._bind(variable, partial(f.__globals__.get, variable, _MISSING), path)
            elif kind == "free" and variable in getters:
                self._bind(variable, getters[variable], path)
            elif kind == "module" and self._is_users(variable):
                self._pending.append((variable, sys.modules.get(variable), ()))
            elif kind == "local" and variable == own:
                self._pending.append((name or variable, owner, path))
            else:
                self._use(path)
        for attribute in ("__defaults__", "__kwdefaults__"):
            if getattr(f, attribute):
                self._bind(f"{code.co_name}.{attribute}", partial(getattr, f, attribute))

    def _visit(self, name: str, x: Any) -> None:
        """Watches all that can be read of `x`."""
        kind = type(x)
        if isinstance(x, Resident):
            self.facts.append((name, x.form))
            self.add_value(name, lambda: x.storage.is_donated or np.asarray(x).tobytes())
        elif isinstance(x, np.ndarray):
            self.add_array(name, x)
        elif isinstance(x, bytearray | array.array):
            self.add_value(name, partial(bytes, x))
        elif isinstance(x, GENERATORS):
            self.add_value(name, partial(generator_state, x))
        elif isinstance(x, FunctionType):
            self._visit_function(x)
        elif isinstance(x, MethodType) and isinstance(x.__func__, FunctionType):
            self._visit_function(x.__func__, name, x.__self__)
        elif isinstance(x, _METHODS):
            self.facts.append((name, getattr(x, "__name__", None)))
            self._pending += [(name, part, ()) for part in (x.__self__, getattr(x, "__func__", 0))]
        elif isinstance(x, partial):
            self._pending += [(name, x.func, ()), (f"{name}.args", x.args, ())]
            self._pending += [(f"{name}.keywords", x.keywords, ())]
        elif _package(kind.__module__) in _CLOSED:
            self.facts.append((name, id(x)))
            # What wraps a function, as `jit` and `custom_vjp` do, holds it or a tuple of them.
            held = getattr(x, "__dict__", {}).values() if callable(x) else ()
            parts = (f for part in held for f in (part if type(part) is tuple else [part]))
            self._pending += [(name, f, ()) for f in parts if callable(f)]
        elif isinstance(x, type) and not self._is_users(x.__module__):
            self.facts.append((name, id(x)))
        else:
            is_data = isinstance(x, _CONTAINERS) or self._is_users(kind.__module__)
            self.facts.append((name, id(kind if is_data and not isinstance(x, type) else x)))
            if isinstance(x, _CONTAINERS):
                self._visit_items(name, x)
            if kind not in _CONTAINERS:
                self._passed.append((name or kind.__name__, x))

    def _visit_items(self, name: str, x: Any) -> None:
        values = x.values() if isinstance(x, _DICTS) else x
        if not isinstance(x, tuple | frozenset):
            self.add_items(x)
        if values is not x:
            self.add_items(values)
        self.facts.append((name, len(x)))
        for key, value in x.items() if values is not x else enumerate(x):
            self._pending.append((f"{name}[{key!r}]", value, ()))

    def _paths_into(self, x: object) -> Iterator[Path]:
        """Yields what code may take of an object that was passed on."""
        classes = _classes(x)
        users = [k for k in classes if self._is_users(k.__module__)]
        # No watch reads a library's code, which may use any attribute and call any method.
        is_library = any(
            k not in users and _package(k.__module__) not in sys.stdlib_module_names
            for k in classes
        )
        stored = dict.fromkeys(_stored(x))
        defined = dict.fromkeys(member for k in users for member in vars(k))
        reads_all = is_library or isinstance(x, Mapping) or self._is_reflective
        for attribute in stored | defined:
            if attribute.startswith("__") and attribute.endswith("__"):
                is_method = any(isinstance(vars(k).get(attribute), FunctionType) for k in users)
                if is_method and (isinstance(x, type) or attribute not in _LIFECYCLE):
                    yield (attribute,)
            elif reads_all and (is_library or attribute in stored):
                yield (attribute,)
            else:
                yield from ((attribute, *rest) for rest in self._uses.get(attribute, ()))

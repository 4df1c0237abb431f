"""The one exception that PopART's scripts catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._native import Error


class popart_exception(Error, ValueError):
    """A model, a setting or an array is wrong."""


@contextmanager
def as_popart_exception() -> Iterator[None]:
    try:
        yield
    except popart_exception:
        raise
    except (Error, IndexError, TypeError, ValueError) as error:
        raise popart_exception(str(error)) from error

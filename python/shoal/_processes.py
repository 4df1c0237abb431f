"""For a script that a launcher runs in a process for each replica."""

import numpy as np
import numpy.typing as npt

from ._core.forms import make_form
from ._core.resident import Resident, find_places
from ._core.sources import as_source
from ._native import choose_backend, count_processes
from ._trace import Layout
from ._trace.axes import one_axis

_BACKEND = choose_backend(spans_processes=True)


def process_index(backend: str = _BACKEND) -> int:
    """Returns this process's rank, which is the id of its replica."""
    return count_processes(backend)[0]


def process_count(backend: str = _BACKEND) -> int:
    """Returns the number of processes that the launcher has started."""
    return count_processes(backend)[1]


def _padded(part: npt.ArrayLike, layout: Layout, replicas: int) -> npt.ArrayLike:
    """Fills up the last pieces of a split whose size does not divide."""
    shape = as_source(part).shape
    lacking = [(0, 0)] * len(shape)
    for cut in layout.cuts:
        if cut.size is not None:
            dim = one_axis(cut.dim, len(shape))
            lacking[dim] = (0, max(-(-cut.size // cut.over.size(replicas)) - shape[dim], 0))
    return np.pad(np.asarray(part), lacking) if any(after for _, after in lacking) else part


def from_local(
    part: npt.ArrayLike, layout: Layout | None = None, *, backend: str = _BACKEND
) -> Resident:
    """Returns an array of which this process gives only its own replica's part. Nothing is sent.

    Without a `layout`, each replica has a value of its own. With `shoal.split(dim, size=n)`, the
    last parts may be shorter than the others.
    """
    if not isinstance(layout, Layout | None):
        raise TypeError(f"expected shoal.shared() or shoal.split(dim), but got {layout!r}")
    rank, replicas = count_processes(backend)
    layout = layout or Layout()
    source = as_source(_padded(part, layout, replicas) if layout.cuts else part)
    form = make_form(source.dtype, source.shape, replicas, layout.for_piece(source.shape, replicas))

    if layout.cuts:
        given, extent = np.shape(part), form.model.boxes()[rank][1]
        if any(size < needed for size, needed in zip(given, extent, strict=True)):
            raise ValueError(f"expected a part of the shape {tuple(extent)}, but got {given}")
    places = find_places(replicas, backend)
    return Resident(form.model.from_local(source.data, places), form, places)

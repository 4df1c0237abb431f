"""Products of matrices that are cut into q x q blocks (SUMMA: van de Geijn and Watts, 1997).

The replica in row i and column j of the mesh holds block (i, j) of each operand and of the result.
All leading axes of `a` count as its rows.
"""

import functools
import operator
from collections.abc import Callable

import numpy as np

from .._mesh import Mesh
from .._trace import Operand, constant
from .._trace.casts import rounded
from .._trace.collectives import broadcast, reduce
from ._pieces import widened


def _sum_of_rounds(mesh: Mesh, term: Callable[[int], Operand]) -> Operand:
    terms = list(map(term, range(mesh.side)))
    return rounded(functools.reduce(operator.add, map(widened, terms)), terms[0])


def summa_ab(a: Operand, b: Operand, mesh: Mesh) -> Operand:
    """Returns the replica's block of A B."""
    rows, columns = mesh.group("rows"), mesh.group("columns")
    return _sum_of_rounds(
        mesh, lambda k: broadcast(a, root=k, over=rows) @ broadcast(b, root=k, over=columns)
    )


def summa_abt(a: Operand, b: Operand, mesh: Mesh) -> Operand:
    """Returns the replica's block of A times the transpose of B."""
    rows, columns = mesh.group("rows"), mesh.group("columns")
    return _sum_of_rounds(
        mesh,
        lambda k: reduce(constant(a) @ broadcast(b, root=k, over=columns).T, root=k, over=rows),
    )


def summa_atb(a: Operand, b: Operand, mesh: Mesh) -> Operand:
    """Returns the replica's block of the transpose of A, times B."""
    rows, columns = mesh.group("rows"), mesh.group("columns")
    leading = list(range(np.ndim(a) - 1))

    def term(k: int) -> Operand:
        product = np.tensordot(broadcast(a, root=k, over=rows), b, (leading, leading))
        return reduce(product, root=k, over=columns)

    return _sum_of_rounds(mesh, term)

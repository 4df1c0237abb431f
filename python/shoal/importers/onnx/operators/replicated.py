"""PopART's collectives."""

from shoal._trace import collectives
from shoal._trace.groups import Group
from shoal._trace.scope import current

from ..replication import DOMAIN, node_group
from .registry import Context, Tensor, operator

# By the number of a `CollectiveOperator`. The last one, Local, reduces nothing.
_KINDS = dict(enumerate(["add", "mean", "mul", "min", "max", "and", "or", "square_add", None]))


def _group(pair: list[int] | None, triple: list[int] | None) -> Group:
    return node_group(pair, triple, current().trace.replicas)


def _kind(number: int) -> str | None:
    if not isinstance(number, int) or number not in _KINDS:
        raise ValueError(f"expected a collective operator from 0 to 8, but got {number}")
    return _KINDS[number]


@operator(f"{DOMAIN}.ReplicatedAllReduce", f"{DOMAIN}.ReplicatedAllReduceInplace")
def _all_reduce(
    x: Tensor,
    *,
    __collectiveOperator: int = 0,
    __collectiveCommGroup: list[int] | None = None,
    __collectiveReplicaGrouping: list[int] | None = None,
) -> Tensor:
    group = _group(__collectiveCommGroup, __collectiveReplicaGrouping)
    kind = _kind(__collectiveOperator)
    return collectives.all_reduce(x, kind, over=group) if kind else x


# `linked` ties the layouts of several sharded tensors together, and Shoal has only one.
@operator(f"{DOMAIN}.ReplicatedReduceScatter")
def _reduce_scatter(
    x: Tensor,
    linked: Tensor = None,
    *,
    __collectiveOperator: int = 0,
    __collectiveCommGroup: list[int] | None = None,
    __collectiveReplicaGrouping: list[int] | None = None,
    __replicatedTensorSharding: int = 0,
    context: Context,
) -> Tensor:
    group = _group(__collectiveCommGroup, __collectiveReplicaGrouping)
    context.whole_shape = x.shape if __replicatedTensorSharding else None
    if kind := _kind(__collectiveOperator):
        return collectives.reduce_scatter(x, kind, over=group)
    return collectives.slice(x, over=group)


@operator(f"{DOMAIN}.ReplicatedAllGather")
def _all_gather(
    x: Tensor,
    linked: Tensor = None,
    *,
    __collectiveCommGroup: list[int] | None = None,
    __collectiveReplicaGrouping: list[int] | None = None,
    context: Context,
) -> Tensor:
    group = _group(__collectiveCommGroup, __collectiveReplicaGrouping)
    shape, context.whole_shape = context.whole_shape, None
    return collectives.all_gather(x, shape=shape, over=group)

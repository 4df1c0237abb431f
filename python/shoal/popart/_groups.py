"""Groups of replicas, and which of them share a variable."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

from .._trace.groups import strided
from ..importers.onnx.replication import (
    VARIABLE_GROUP_SIZE,
    VARIABLE_GROUP_STRIDE,
    VARIABLE_GROUP_TYPE,
    VARIABLE_RETRIEVAL,
    comm_group,
)
from ._errors import as_popart_exception, popart_exception

CollectiveOperator = IntEnum(
    "CollectiveOperator",
    ["Add", "Mean", "Mul", "Min", "Max", "LogicalAnd", "LogicalOr", "SquareAdd", "Local"],
    start=0,
)


class CommGroupType(IntEnum):
    All = 0
    Consecutive = 1
    Orthogonal = 2
    Ungrouped = 3


class VariableRetrievalMode(IntEnum):
    OnePerGroup = 0
    AllReduceReplicas = 1
    AllReplicas = 2


@dataclass
class CommGroup:
    """Groups of `replicaGroupSize` members, for any number of replicas. A session checks them."""

    type: CommGroupType = CommGroupType.All
    replicaGroupSize: int = 0

    def toReplicaGrouping(self, numReplicas: int) -> "ReplicaGrouping":
        with as_popart_exception():
            first = comm_group(self.type, self.replicaGroupSize).members(numReplicas)[0]
        return ReplicaGrouping(numReplicas, first[1] if len(first) > 1 else 1, len(first))


class ReplicaGrouping:
    """Groups of `groupSize` replicas that lie `stride` apart."""

    def __init__(self, numReplicas: int, stride: int = 1, groupSize: int | None = None) -> None:
        if min(numReplicas, stride) < 1:
            raise popart_exception(
                f"expected a positive replica count and stride, but got {numReplicas} and {stride}"
            )
        size = max(numReplicas // stride, 1) if groupSize is None else groupSize
        with as_popart_exception():
            self._members = strided(stride, size).members(numReplicas)
        self._numbers = numReplicas, stride if size > 1 else 1, size

    def getNumReplicas(self) -> int:
        return self._numbers[0]

    def getStride(self) -> int:
        return self._numbers[1]

    def getGroupSize(self) -> int:
        return self._numbers[2]

    def getNumGroups(self) -> int:
        return len(self._members)

    def getGroupAt(self, replica: int) -> int:
        _check_below("replica", replica, self.getNumReplicas())
        return next(n for n, group in enumerate(self._members) if replica in group)

    def getIndexInGroupAt(self, replica: int) -> int:
        return self._members[self.getGroupAt(replica)].index(replica)

    def getReplicasAt(self, group: int) -> list[int]:
        _check_below("group", group, self.getNumGroups())
        return list(self._members[group])

    def getReplicaAt(self, group: int, index: int = 0) -> int:
        _check_below("index", index, self.getGroupSize())
        return self.getReplicasAt(group)[index]

    def getTranspose(self) -> "ReplicaGrouping":
        """Returns the grouping in which group number and rank have swapped roles."""
        replicas, stride, size = self._numbers
        if stride == 1:
            return ReplicaGrouping(replicas, size, replicas // size)
        if stride * size == replicas:
            return ReplicaGrouping(replicas, 1, stride)
        raise popart_exception(f"the transpose of {self} is not a ReplicaGrouping")

    def toCommGroup(self) -> CommGroup:
        replicas, stride, size = self._numbers
        if size in (1, replicas):
            return CommGroup(CommGroupType.Ungrouped if size == 1 else CommGroupType.All)
        if stride * size == replicas:
            return CommGroup(CommGroupType.Orthogonal, size)
        if stride == 1:
            return CommGroup(CommGroupType.Consecutive, size)
        raise popart_exception(f"no CommGroup has the groups of {self}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplicaGrouping) and self._numbers == other._numbers

    def __hash__(self) -> int:
        return hash(self._numbers)

    def __repr__(self) -> str:
        return "ReplicaGrouping(numReplicas={}, stride={}, groupSize={})".format(*self._numbers)


def _check_below(what: str, number: int, limit: int) -> None:
    if not 0 <= number < limit:
        raise popart_exception(f"expected the {what} to be from 0 to {limit - 1}, but got {number}")


class VariableSettings:
    """Says which replicas start with the same value of a variable. The default is all."""

    def __init__(
        self,
        sharedVariableDomain: CommGroup | ReplicaGrouping | VariableRetrievalMode | None = None,
        retrievalMode: VariableRetrievalMode = VariableRetrievalMode.OnePerGroup,
    ) -> None:
        if isinstance(sharedVariableDomain, VariableRetrievalMode):
            retrievalMode = sharedVariableDomain
            sharedVariableDomain = None
        self._domain = domain = sharedVariableDomain or CommGroup()
        self._mode = VariableRetrievalMode(retrievalMode)
        if isinstance(domain, CommGroup):
            with as_popart_exception():
                comm_group(domain.type, domain.replicaGroupSize)

    def _metadata(self) -> dict[str, int]:
        """Returns the entries that a model gets for a variable, by the start of their keys."""
        domain, entries = self._domain, {VARIABLE_RETRIEVAL: int(self._mode)}
        if isinstance(domain, CommGroup):
            entries[VARIABLE_GROUP_SIZE] = domain.replicaGroupSize
        else:
            entries[VARIABLE_GROUP_SIZE] = domain.getGroupSize()
            entries[VARIABLE_GROUP_STRIDE] = domain.getStride()
        # PopART reads only the type, which not every grouping has.
        with suppress(popart_exception):
            entries[VARIABLE_GROUP_TYPE] = self.getSharedVariableDomain().type
        return entries

    def getSharedVariableDomain(self) -> CommGroup:
        domain = self._domain
        return domain if isinstance(domain, CommGroup) else domain.toCommGroup()

    def getRetrievalMode(self) -> VariableRetrievalMode:
        return self._mode

    def getReplicaGrouping(self, numReplicas: int) -> ReplicaGrouping:
        domain = self._domain
        if isinstance(domain, CommGroup):
            return domain.toReplicaGrouping(numReplicas)
        return ReplicaGrouping(numReplicas, domain.getStride(), domain.getGroupSize())

    def groups(self, replicaCount: int) -> list[list[int]]:
        grouping = self.getReplicaGrouping(replicaCount)
        return [grouping.getReplicasAt(group) for group in range(grouping.getNumGroups())]

    def getGroupCount(self, replicaCount: int) -> int:
        return self.getReplicaGrouping(replicaCount).getNumGroups()

    def shapeOnHost(self, replica_shape: Sequence[int], replicaCount: int) -> list[int]:
        count = self.getGroupCount(replicaCount)
        return [count, *replica_shape] if count > 1 else list(replica_shape)

    def shapeOnReplica(
        self, full_shape: Sequence[int], replicaCount: int, name: str = ""
    ) -> list[int]:
        count = self.getGroupCount(replicaCount)
        if count > 1 and list(full_shape[:1]) != [count]:
            raise popart_exception(
                f"expected the variable '{name}' to have a leading axis of {count}, with an entry "
                f"for each group, but got the shape {list(full_shape)}"
            )
        return list(full_shape[count > 1 :])

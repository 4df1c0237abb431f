"""How PopART writes groups of replicas into an ONNX model."""

from collections.abc import Iterable, Mapping, Sequence

from shoal._trace import located
from shoal._trace.groups import ALL, NONE, Group, consecutive, orthogonal, strided

from .graph import Node

DOMAIN = "ai.graphcore"

# Attributes of nodes.
COMM_GROUP = "__collectiveCommGroup"
REPLICA_GROUPING = "__collectiveReplicaGrouping"
COLLECTIVE_OPERATOR = "__collectiveOperator"

# Keys of the model's metadata. A tensor's name follows those that end in a slash.
REPLICATION_FACTOR = "__replicationFactor"
VARIABLE_GROUP_TYPE = "__comm_group_type/"
VARIABLE_GROUP_SIZE = "__comm_group_size/"
# Shoal's own, for a `ReplicaGrouping`. With it the type is not read.
VARIABLE_GROUP_STRIDE = "__replica_grouping_stride/"
VARIABLE_RETRIEVAL = "__variable_settings/"
STREAM_MODE = "__replicated_stream_mode/"


def comm_group(kind: int, size: int) -> Group:
    """Returns the groups of a `CommGroup`. `size` counts a group's members, for both kinds."""
    if kind in (1, 2):
        return consecutive(size) if kind == 1 else orthogonal(size)
    if kind not in (0, 3):
        raise ValueError(f"expected a group type from 0 to 3, but got {kind}")
    return ALL if kind == 0 else NONE


def node_group(pair: Sequence[int] | None, triple: Sequence[int] | None, replicas: int) -> Group:
    """Returns the groups that a node's `COMM_GROUP` or `REPLICA_GROUPING` names."""
    if pair is not None and triple is not None:
        raise ValueError(f"expected {COMM_GROUP} or {REPLICA_GROUPING}, but got both")
    if triple is not None:
        if not isinstance(triple, list) or len(triple) != 3 or triple[0] != replicas:
            raise ValueError(
                f"expected {REPLICA_GROUPING} to be [{replicas}, stride, size] for {replicas} "
                f"replicas, but got {triple}"
            )
        return strided(*triple[1:])
    if pair is None or pair == []:
        return ALL
    if not isinstance(pair, list) or len(pair) != 2 or pair[0] not in (0, 1, 2) or pair[1] < 0:
        raise ValueError(
            f"expected {COMM_GROUP} to be [type, size], with the type 0 (All), 1 (Consecutive) or "
            f"2 (Orthogonal) and no negative size, but got {pair}"
        )
    return comm_group(*pair)


def check_groups(nodes: Iterable[Node], replicas: int) -> None:
    """Checks the groups of every collective, also of one whose output is not used."""
    for node in nodes:
        if node.operator.startswith(DOMAIN):
            with located(node.location):
                pair, triple = map(node.attributes.get, (COMM_GROUP, REPLICA_GROUPING))
                node_group(pair, triple, replicas).members(replicas)


def variable_group(metadata: Mapping[str, str], name: str) -> Group:
    """Returns the groups whose members start with the same value of a weight."""
    kind, size = (metadata.get(key + name, 0) for key in (VARIABLE_GROUP_TYPE, VARIABLE_GROUP_SIZE))
    if stride := metadata.get(VARIABLE_GROUP_STRIDE + name):
        return strided(int(stride), int(size))
    return comm_group(int(kind), int(size))

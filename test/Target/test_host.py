"""What the host program asks of the runtime. The numbers are those of `Abi.h`."""

import numpy as np
import pytest

from .native import POOL, TYPES, memref

COMMUNICATORS = """nccl.communicator @shoal_step over <all> \
    nccl.communicator @pairs over <consecutive 2>"""
INDICES = " ".join(f"%c{i} = arith.constant {i} : index" for i in range(4))
ALL_REDUCE = "max %a0 into %a0 count 4 on @pairs : memref<4xi32>, memref<4xi32>"


def compile_calls(native, body, arrays=None):
    arrays = arrays or [np.zeros(4, np.int32)]
    return native.compile(f"{INDICES}\n{body}", arrays, replicas=4, before=COMMUNICATORS)


def test_blocking_call_is_a_start_and_its_wait(native):
    program = compile_calls(native, f"nccl.all_reduce {ALL_REDUCE}")
    assert program.step() == 0
    x = program.arrays[0].ctypes.data
    start = ("start", [0, 2, 2, 1, 4, 0, 0, 0, 0], "program.mlir:3:1", x, x, 0, 0)
    assert program.log == [start, ("wait", 0)]


def test_cut_buffer_gives_its_blocks_and_offset(native):
    x = np.zeros((2, 7, 3), np.float32)
    body = f"""%c256 = arith.constant 256 : index
        %y = memref.view %pool[%c256][] : {POOL} to memref<5xf32>
        nccl.reduce_scatter sum %a0 into %y offset %c3 count 5 on @shoal_step
            : {memref(x)}, memref<5xf32>
    """
    program = compile_calls(native, body, [x])
    assert program.step() == 0
    _, words, _, *arguments = program.log[0]
    assert words == [3, 6, 0, 0, 5, 6, 21, 0, 0]
    assert arguments == [x.ctypes.data, program.pool.ctypes.data + 256, 0, 3]


MIXED = f"""%first = nccl.all_reduce async {ALL_REDUCE}
    %rank = shoal.rank over <consecutive 2>
    %odd = arith.cmpi eq, %rank, %c1 : index
    scf.for %i = %c0 to %c2 step %c1 {{
      nccl.group {{
        scf.if %odd {{
          nccl.send %a0 to %i count 4 on @shoal_step : memref<4xi32>
        }}
      }}
    }}
    nccl.wait %first
    %one = arith.constant 1 : i32
    memref.store %one, %a0[%c0] : memref<4xi32>"""


def test_group_is_waited_for_as_one(native):
    program = compile_calls(native, MIXED)
    assert program.step(replica=3) == 0
    iteration = ["group_start", "start", "group_end", "wait"]
    assert program.services() == ["start", *iteration, *iteration, "wait"]
    assert [call[1] for call in program.log if call[0] == "wait"] == [3, 7, 0]
    assert program.log[6][4:] == (None, 1, 0)


def test_any_failure_returns_at_once(native):
    program = compile_calls(native, MIXED)
    for position in range(10):
        assert program.step(replica=1, fail_at=position) < 0
        assert len(program.log) == position + 1
        assert not program.arrays[0].any()


def test_loop_that_may_make_no_call_can_be_stopped(native):
    body = f"""%true = arith.constant true
        scf.while : () -> () {{
          scf.condition(%true)
        }} do {{
          scf.for %i = %c0 to %c0 step %c1 {{
            nccl.all_reduce {ALL_REDUCE}
          }}
          scf.yield
        }}"""
    program = compile_calls(native, body)
    assert program.step(fail_at=4) < 0
    assert program.services() == ["poll"] * 5


@pytest.mark.parametrize(
    ("group", "ranks"),
    [
        ("all", [0, 1, 2, 3, 4, 5]),
        ("none", [0, 0, 0, 0, 0, 0]),
        ("consecutive 2", [0, 1, 0, 1, 0, 1]),
        ("orthogonal 2", [0, 0, 0, 1, 1, 1]),
        ("stride 2, size 3", [0, 0, 1, 1, 2, 2]),
        ("[[5, 0], [1, 4, 3, 2]]", [1, 0, 3, 2, 1, 0]),
    ],
)
def test_rank(native, group, ranks):
    y = np.zeros((), np.int64)
    body = f"""%rank = shoal.rank over <{group}>
        %y = arith.index_cast %rank : index to i64
        memref.store %y, %a0[] : memref<i64>"""
    program = native.compile(body, [y], replicas=6)
    assert [(program.step(replica), int(y)) for replica in range(6)] == [(0, r) for r in ranks]


def test_switch_compares_all_64_bits(native):
    x = np.zeros((), np.int64)
    body = """%x = memref.load %a0[] : memref<i64>
        %index = arith.index_cast %x : i64 to index
        %y = scf.index_switch %index -> i64
        case 1 { %c = arith.constant 10 : i64 scf.yield %c : i64 }
        case 8589934593 { %c = arith.constant 20 : i64 scf.yield %c : i64 }
        default { %c = arith.constant 30 : i64 scf.yield %c : i64 }
        memref.store %y, %a0[] : memref<i64>"""
    program = native.compile(body, [x])
    for index, expected in [(1, 10), (2**33 + 1, 20), (2**32 + 1, 30), (-1, 30)]:
        x[()] = index
        assert (program.step(), x) == (0, expected)


@pytest.mark.parametrize("name", [name for name in TYPES if name != "index"])
def test_constants_of_every_type(native, name):
    expected = np.array([1, 0, 0, 1, 1, 0, 1, 1, 1], TYPES[name])
    y = [np.zeros_like(expected) for _ in range(3)]
    spell = {"i": "{}", "c": "({}.0, 0.0)"}.get(name[0], "{}.0").format
    listed = ", ".join(spell(int(x != 0)) for x in expected)
    values = [f"dense<[{listed}]>", "dense_resource<blob>", f"dense<{spell(1)}>"]
    buffer = memref(expected)
    before = body = ""
    for i, (symbol, value) in enumerate(zip(["memcpy", "shoal_step", "expf"], values, strict=True)):
        before += f"memref.global constant @{symbol} : {buffer} = {value}\n"
        body += f"""%g{i} = memref.get_global @{symbol} : {buffer}
            linalg.copy ins(%g{i} : {buffer}) outs(%a{i} : {buffer})\n"""
    blob = "0x10000000" + expected.tobytes().hex()
    after = f'{{-# dialect_resources: {{ builtin: {{ blob: "{blob}" }} }} #-}}'
    native.run(body, y, before=before, after=after)
    wanted = [expected, expected, np.ones_like(expected)]
    assert [each.tobytes() for each in y] == [each.tobytes() for each in wanted]

"""Compiles a lowered function with `shoal-emit`, and calls it with a stand-in for the runtime."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int64, c_void_p

import numpy as np
from element_types import TYPES

POOL = "memref<65536xi8>"


def element(array):
    return next(name for name, dtype in TYPES.items() if array.dtype == dtype)


def memref(array):
    return "memref<" + "".join(f"{size}x" for size in array.shape) + element(array) + ">"


def generic(inputs, outputs, loops, body):
    """A linalg.generic over (name, array, subscripts). `loops` is "ijK": capitals reduce.

    The body sees the operands' elements as %x0, %x1 and so on.
    """
    operands = inputs + outputs
    dims = ", ".join(loops.lower())
    maps = ", ".join(f"affine_map<({dims}) -> ({at})>" for _, _, at in operands)
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    scalars = ", ".join(f"%x{i}: {element(array)}" for i, (_, array, _) in enumerate(operands))

    def listed(keyword, part):
        names = ", ".join(name for name, _, _ in part)
        types = ", ".join(memref(array) for _, array, _ in part)
        return f"{keyword}({names} : {types})" if part else ""

    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        {listed("ins", inputs)} {listed("outs", outputs)} {{
      ^bb0({scalars}):
        {body}
    }}
    """


class CallRecord(ctypes.Structure):
    _fields_ = (("words", c_int64 * 9), ("location", c_char_p))


SERVICES = {
    "start": (POINTER(CallRecord), c_void_p, c_void_p, c_int64, c_int64),
    "group_start": (),
    "group_end": (),
    "wait": (c_int64,),
    "matmul": (POINTER(c_int64 * 15), c_void_p, c_void_p, c_void_p),
    "poll": (),
    **dict.fromkeys(("launch", "read", "constants", "invoke"), ()),
    "spread": (CFUNCTYPE(None, c_void_p, c_int64), c_void_p, c_int64),
}


def multiply(words, *addresses):
    """What a `ShoalMatmul` asks for, done by NumPy."""
    scalar, accumulate, batch, m, n, k, *strides = words
    narrow = TYPES[["f16", "bf16", "f32", "f64"][scalar - 4]]
    wide = np.float64 if narrow is np.float64 else np.float32

    def view(index, dtype, *shape):
        size = np.dtype(dtype).itemsize
        steps = [stride * size for stride in strides[3 * index : 3 * index + 3]]
        extent = size + sum((length - 1) * step for length, step in zip(shape, steps, strict=True))
        memory = (ctypes.c_char * extent).from_address(addresses[index])
        return np.ndarray(shape, dtype, memory, strides=steps)

    a, b = view(0, narrow, batch, m, k), view(1, narrow, batch, k, n)
    c = view(2, wide, batch, m, n)
    c[...] = a.astype(wide) @ b.astype(wide) + (c if accumulate else 0)


class Program:
    """`log` lists the services that the last step called; each returns its place in it."""

    def __init__(self, path, arrays):
        self.entry = ctypes.CDLL(str(path)).shoal_step
        self.entry.restype = c_int64
        self.entry.argtypes = (c_void_p, c_void_p, c_int64, c_void_p, c_void_p)
        self.arrays = arrays
        self.pool = np.zeros(65536, np.int8)
        self.log = []

    def step(self, replica=0, fail_at=None):
        """Returns the step's status. The service call number `fail_at` fails."""
        self.log = []

        def service(name, types):
            def serve(_, *arguments):
                if name == "start":
                    record = arguments[0].contents
                    arguments = (list(record.words), record.location.decode(), *arguments[1:])
                if name == "matmul":
                    arguments = (list(arguments[0].contents), *arguments[1:])
                    multiply(*arguments)
                if name == "spread":
                    # Backward, so that a part that depends on another shows.
                    kernel, operands, parts = arguments
                    for part in reversed(range(parts)):
                        kernel(operands, part)
                    arguments = (parts,)
                self.log.append((name, *arguments))
                return -1 if len(self.log) - 1 == fail_at else len(self.log) - 1

            return CFUNCTYPE(c_int64, c_void_p, *types)(serve)

        callbacks = [service(*item) for item in SERVICES.items()]
        table = (c_void_p * len(callbacks))(*(ctypes.cast(each, c_void_p) for each in callbacks))
        buffers = (c_void_p * len(self.arrays))(*(array.ctypes.data for array in self.arrays))
        return self.entry(table, None, replica, buffers, self.pool.ctypes.data)

    def services(self):
        return [name for name, *_ in self.log]


class Native:
    def __init__(self, tools):
        self.tools = tools
        self.count = 0

    def compile(self, body, arrays, *, cpu="native", replicas=1, before="", after=""):
        """The arrays are %a0, %a1 and so on, and the pool is %pool."""
        arguments = "".join(f"%a{i}: {memref(array)}, " for i, array in enumerate(arrays))
        attributes = f"shoal.replicas = {replicas}, nccl.extensions = #nccl.extensions<cuts>"
        source = self.tools.source(f"""module attributes {{{attributes}}} {{ {before}
          func.func @main({arguments}%pool: {POOL} {{shoal.pool}}) {{ {body}
            return
          }}
        }} {after}""")
        # The loader knows a library by its path.
        self.count += 1
        library = self.tools.folder / f"code{self.count}.so"
        self.tools.call("shoal-emit", source.name, cpu, library)
        return Program(library, arrays)

    def run(self, body, arrays, **options):
        program = self.compile(body, arrays, **options)
        assert program.step() == 0
        return program

    def map(self, bodies, inputs, **options):
        """Runs a kernel for each (result type, body that defines %y from %x0, %x1, ...)."""
        operands = [(f"%a{i}", array, "i") for i, array in enumerate(inputs)]
        results, text = [], ""
        for result, body in bodies:
            results.append(np.zeros(len(inputs[0]), TYPES[result]))
            output = (f"%a{len(inputs) + len(results) - 1}", results[-1], "i")
            text += generic(operands, [output], "i", f"{body}\n linalg.yield %y : {result}")
        self.run(text, [*inputs, *results], **options)
        return results

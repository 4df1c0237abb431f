"""Compares a result with its stored answer. It runs on the GPU host, so it does without NumPy."""

import ast
import math
import struct
from pathlib import Path

# `struct`'s code for each kind of float. A complex number is two of them.
FLOATS = {"<f2": "e", "<f4": "f", "<f8": "d", "<c8": "f", "<c16": "d"}
BF16 = "|V2"


def read_npy(path: Path) -> tuple[str, tuple[int, ...], bytes]:
    """Returns the element type, the shape and the elements of a file of version 1, in C order."""
    data = path.read_bytes()
    end = 10 + int.from_bytes(data[8:10], "little")
    header = ast.literal_eval(data[10:end].decode())
    return header["descr"], header["shape"], data[end:]


def numbers(element: str, data: bytes) -> list[float]:
    if element == BF16:
        element, data = "<f4", b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
    if element in FLOATS:
        return [number for (number,) in struct.iter_unpack(FLOATS[element], data)]
    size = int(element[2:])
    words = (data[i : i + size] for i in range(0, len(data), size))
    return [int.from_bytes(word, "little", signed=True) for word in words]


def agree(found: float, expected: float, tolerance: float) -> bool:
    """A NaN's payload and the sign of a zero do not count."""
    if not math.isfinite(expected):
        return found == expected or (math.isnan(found) and math.isnan(expected))
    return abs(found - expected) <= tolerance * (1 + abs(expected))


def difference(result: Path, answer: Path, tolerance: float) -> str | None:
    """Says how the files differ, if they do by more than `tolerance * (1 + |expected|)`."""
    (element, shape, data), stored = read_npy(result), read_npy(answer)
    if (element, shape, data) == stored:
        return None
    if (element, shape, len(data)) != (*stored[:2], len(stored[2])):
        return (
            f"expected {stored[0]} of shape {stored[1]} in {len(stored[2])} bytes, "
            f"but found {element} of shape {shape} in {len(data)}"
        )
    found, expected = numbers(element, data), numbers(element, stored[2])
    wrong = [i for i, number in enumerate(found) if not agree(number, expected[i], tolerance)]
    if not wrong:
        return None
    return (
        f"expected {expected[wrong[0]]} at position {wrong[0]}, but found {found[wrong[0]]}; "
        f"{len(wrong)} of {len(found)} numbers differ (tolerance {tolerance})"
    )

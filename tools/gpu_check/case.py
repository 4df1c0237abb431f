"""What the packer compiles and stores."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Answer:
    label: str
    array: Array
    # A number may be off by `tolerance * (1 + |expected|)`.
    tolerance: float = 0


@dataclass
class Case:
    name: str
    replicas: int
    text: str
    inputs: list[Array]
    answers: list[Answer]
    steps: int = 1
    # For shoal-compile.
    flags: list[str] = field(default_factory=list)
    # Whether the quick mode runs it.
    quick: bool = False

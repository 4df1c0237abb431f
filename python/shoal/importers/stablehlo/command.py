"""`shoal-import`: writes a StableHLO module as a program for the other tools."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from shoal._native import Error
from shoal._trace import Location
from shoal.importers import require


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exits with 1, as the other tools do."""
        sys.exit(f"{self.prog}: error: {message}")


def _write(path: Path, text: str) -> None:
    """Replaces a file only by one that is complete."""
    if path.exists() and not path.is_file():
        path.write_text(text)
        return
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        temporary = Path(folder, path.name)
        temporary.write_text(text)
        temporary.replace(path)


def main() -> None:
    parser = _Parser("shoal-import", description="Converts a StableHLO module to Shoal's IR.")
    parser.add_argument("file", help="StableHLO text or portable bytecode; - is standard input")
    parser.add_argument("-o", dest="output", metavar="FILE", help="default: standard output")
    parser.add_argument("--replicas", type=int, metavar="N", help="default: the module's")
    parser.add_argument("--partitions", type=int, metavar="N", help="default: the module's")
    parser.add_argument("--entry", default="main", metavar="NAME", help="the function to convert")
    options = parser.parse_args()
    try:
        require("jax", "reading StableHLO")
        from .program import to_module
        from .reader import read_graph

        is_piped = options.file == "-"
        code = sys.stdin.buffer.read() if is_piped else Path(options.file).read_bytes()
        graph = read_graph(code, Location("<stdin>" if is_piped else options.file), options.entry)
        text = to_module(graph, options.replicas, options.partitions, is_self_contained=True).text
        if options.output in (None, "-"):
            sys.stdout.write(text)
        else:
            _write(Path(options.output), text)
    except (Error, ImportError, OSError, TypeError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()

"""Runs clang-tidy on the C++ sources that have changed since it last passed them.

A pass is recorded with a digest of all that decided it: clang-tidy's version and configuration,
the compile command, and the contents of the source and of each header that it included.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"


def ask_tidy(*arguments: str | Path) -> str:
    return subprocess.run([TIDY, *arguments], capture_output=True, text=True, check=True).stdout


class Checker:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.version = ask_tidy("--version")
        self.commands: dict[Path, list[str]] = {}
        for entry in json.loads((build / "compile_commands.json").read_text()):
            self.commands.setdefault(Path(entry["file"]).resolve(), []).append(entry["command"])

    def record_path(self, source: Path) -> Path:
        return self.build / "tidy" / f"{source}.json"

    def settings(self, source: Path) -> str:
        # For a file that has no command, clang-tidy adapts that of any other.
        commands = self.commands.get(source.resolve(), [*self.commands.values()])
        return json.dumps([self.version, ask_tidy("--dump-config", source, "--"), commands])

    def is_unchanged(self, source: Path) -> bool:
        try:
            record = json.loads(self.record_path(source).read_text())
            return bool(record["digest"] == digest(self.settings(source), record["files"]))
        except (FileNotFoundError, json.JSONDecodeError):
            return False

    def check(self, source: Path) -> bool:
        """Runs clang-tidy, prints what it found, and records a pass."""
        started, settings = time.time(), self.settings(source)
        with tempfile.NamedTemporaryFile("r") as rule:
            done = subprocess.run(
                [TIDY, "--quiet", "-p", self.build, f"--extra-arg=-Wp,-MD,{rule.name}", source],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            if done.returncode != 0:
                print(f"{source}: failed\n{done.stdout}", flush=True)
                return False
            _target, *included = shlex.split(Path(rule.name).read_text().replace("\\\n", " "))
        print(f"{source}: passed", flush=True)
        files = [str(source), *(str(self.build / name) for name in included)]
        # A file that was edited meanwhile is not the one that passed.
        if all(Path(file).stat().st_mtime < started for file in files):
            record = self.record_path(source)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps({"files": files, "digest": digest(settings, files)}))
        return True


@functools.cache
def digest_of_file(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


def digest(settings: str, files: list[str]) -> str:
    return hashlib.sha256(settings.encode() + b"".join(map(digest_of_file, files))).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("files", type=Path, nargs="+", help="headers are checked where included")
    arguments = parser.parse_args()

    checker = Checker(arguments.build)
    sources = [file.resolve().relative_to(Path.cwd()) for file in arguments.files]
    sources = [source for source in sources if source.suffix == ".cpp"]
    changed = [source for source in sources if not checker.is_unchanged(source)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(checker.check, changed)).count(False)
    unchanged = len(sources) - len(changed)
    print(f"clang-tidy: {len(changed) - failed} passed, {failed} failed, {unchanged} unchanged")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

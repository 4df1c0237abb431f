"""Runs clang-tidy on the C++ sources that have changed since it last passed them.

A pass is recorded with a digest of all that decided it: clang-tidy's version and configuration,
the compile command, and the contents of the source and of each header that it included.

Most of a run goes into walking the headers, so the sources of a folder are checked as one text.
If that fails, for a finding or because two of them use one local name, each half is checked.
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

    def batch_of(self, source: Path) -> tuple[Path, str]:
        """Sources of one folder with the same flags may be checked together."""
        command = self.commands.get(source.resolve(), [str(source)])[0]
        return source.parent, command.partition(" -o ")[0]

    def run(self, sources: list[Path], folder: Path) -> subprocess.CompletedProcess[str]:
        """Checks the sources' joined text in the place of the first, and writes `folder/rule`."""
        (folder / "text").write_bytes(b"".join(source.read_bytes() for source in sources))
        file = {"type": "file", "name": str(sources[0].resolve())}
        roots = [{**file, "external-contents": str(folder / "text")}]
        overlay = {"version": 0, "use-external-names": False, "roots": roots}
        (folder / "overlay").write_text(json.dumps(overlay))
        options = [f"--vfsoverlay={folder}/overlay", f"--extra-arg=-Wp,-MD,{folder}/rule"]
        return subprocess.run(
            [TIDY, "--quiet", "-p", self.build, *options, sources[0]],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def check(self, sources: list[Path]) -> int:
        """Runs clang-tidy, prints what it found, records passes, and counts the failures."""
        started = time.time()
        with tempfile.TemporaryDirectory() as folder:
            done = self.run(sources, Path(folder))
            if done.returncode != 0 and (half := len(sources) // 2):
                return self.check(sources[:half]) + self.check(sources[half:])
            if done.returncode != 0:
                print(f"{sources[0]}: failed\n{done.stdout}", flush=True)
                return 1
            rule = Path(folder, "rule").read_text().replace("\\\n", " ")
        print(*sources, "passed", flush=True)
        _target, _first, *included = shlex.split(rule)
        headers = [str(self.build / name) for name in included]
        for source in sources:
            files = [str(source), *headers]
            # A file that was edited meanwhile is not the one that passed.
            if all(Path(file).stat().st_mtime < started for file in files):
                record = {"files": files, "digest": digest(self.settings(source), files)}
                self.record_path(source).parent.mkdir(parents=True, exist_ok=True)
                self.record_path(source).write_text(json.dumps(record))
        return 0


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
    sources = [source for source in sources if source.suffix != ".h"]
    changed = [source for source in sources if not checker.is_unchanged(source)]
    batches: dict[tuple[Path, str], list[Path]] = {}
    for source in changed:
        batches.setdefault(checker.batch_of(source), []).append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = sum(pool.map(checker.check, batches.values()))
    unchanged = len(sources) - len(changed)
    print(f"clang-tidy: {len(changed) - failed} passed, {failed} failed, {unchanged} unchanged")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

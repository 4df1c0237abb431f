"""The manual's programs compile, and its commands print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if not page.read_text().startswith("<!-- Generated")
]
TUTORIAL = [page for page in PAGES if page.parent.name == "tutorial"]


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [pytest.param(page, id=name(page)) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(block, id=f"{name(page)}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks(page, "mlir"))
        if "func.func @main" in block
    ],
)
def test_a_program_compiles(tools, program):
    count = [] if "shoal.replicas" in program else ["--replicas", 4]
    assert tools.compile(program, *count).exists()


def output_of(command, folder, **environment):
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")} | environment,
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
        check=True,
    ).stdout


@pytest.mark.parametrize("page", pages_with("console"))
def test_a_pages_commands_print_what_is_shown(tools, page):
    for link, target in {
        "docs": ROOT / "docs",
        "build": tools.programs.parent,
        ".venv": sys.prefix,
    }.items():
        (tools.folder / link).symlink_to(target)
    path = f"{tools.programs}:{os.environ['PATH']}"
    for session in blocks(page, "console"):
        lines = session.splitlines(keepends=True)
        script = "".join(line[2:] for line in lines if line.startswith("$ "))
        shown = "".join(line for line in lines if not line.startswith("$ "))
        assert output_of(["bash", "-ec", script], tools.folder, PATH=path) == shown


@pytest.mark.parametrize("page", pages_with("python"))
def test_a_pages_python_runs_as_one_script(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    printed = output_of([sys.executable, "page.py"], tmp_path)
    if page in TUTORIAL:
        assert printed == "".join(blocks(page, "text"))


def test_every_step_of_the_tutorial_is_run():
    languages = {x for page in TUTORIAL for x in re.findall(r"^```(.+)", page.read_text(), re.M)}
    assert languages == {"console", "python", "text", "sh"}
    # That is the step which built the tools under test.
    assert [block for page in TUTORIAL for block in blocks(page, "sh")] == ["tools/dev build\n"]

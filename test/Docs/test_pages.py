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


def blocks(language, containing=""):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        )
        if containing in block
    ]


@pytest.mark.parametrize("program", blocks("mlir", containing="func.func @main"))
def test_a_program_compiles(tools, program):
    count = [] if "shoal.replicas" in program else ["--replicas", 4]
    assert tools.compile(program, *count).exists()


@pytest.mark.parametrize("session", blocks("console"))
def test_commands_print_what_is_shown(tools, session):
    (tools.folder / "docs").symlink_to(ROOT / "docs")
    (tools.folder / "build").symlink_to(tools.programs.parent)
    lines = session.splitlines(keepends=True)
    done = subprocess.run(
        ["bash", "-ec", "".join(line[2:] for line in lines if line.startswith("$ "))],
        cwd=tools.folder,
        env=os.environ | {"PATH": f"{tools.programs}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
        check=True,
    )
    assert done.stdout == "".join(line for line in lines if not line.startswith("$ "))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_a_pages_python_runs_as_one_script(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)))
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, timeout=120, check=True)

"""Links lead somewhere, and what a page or a source file names is in the repository."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = ["docs", "include", "lib", "python", "test", "tools", ".ci"]
PATH = re.compile(rf"(?<![\w/.<$-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w/.*-]*[\w*]")


def name(page):
    return str(page.relative_to(ROOT))


def without_code_blocks(page):
    return re.sub(r"^(`{3,}).*?^\1", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The target and the anchor of each relative link."""
    prose = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


# The changelog also names the paths of earlier releases.
@pytest.mark.parametrize("page", [p for p in PAGES if p.name != "CHANGELOG.md"], ids=name)
def test_the_paths_that_a_page_names_exist(page):
    assert not [path for path in PATH.findall(page.read_text()) if not any(ROOT.glob(path))]


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()]
    missing = [
        f"{name(file)}: {page}"
        for file in files
        if file.suffix in {"", ".cpp", ".h", ".mlir", ".py", ".td"}
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text(errors="replace"))
        if not (ROOT / page).exists()
    ]
    assert not missing

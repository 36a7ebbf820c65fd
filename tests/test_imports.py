"""Imports follow the architecture page. Those inside functions and for type checkers count too."""

import ast
import graphlib
import re
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("tilekit/**/*.py")
}
ENTRY_POINTS = {"tilekit", "tilekit.__main__"}
COMMON = {"errors", "usage_errors", "arch", "options", "version", "redirects", "libdevice_file"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


@pytest.fixture(scope="module")
def graph():
    return {name: MODULES.keys() & imports_of(path) for name, path in MODULES.items()}


class Row(NamedTuple):
    may_import: set[str]
    ordered_subfolders: list[str]


@pytest.fixture(scope="module")
def table():
    """The row of each folder, and of each module at the top level."""
    page = (ROOT / "docs" / "architecture.md").read_text()
    lines = page.split("| Folder | Job | May import |\n")[1].split("\n\n")[0].splitlines()[1:]
    rows = dict.fromkeys(COMMON, Row(COMMON, []))
    for line in lines:
        first, job, imports = line.strip("| ").split(" | ")
        folders = re.findall(r"`(\w+)", first)
        named = set(re.findall(r"\w+", imports)) - {"nothing", "all", "above", "but"}
        assert named <= rows.keys(), f"{first} names a folder that is not above it"
        allowed = rows.keys() - named if imports.startswith("all above") else named
        order = re.findall(r"`(\w+)/`", job.partition("in order:")[2])
        rows |= dict.fromkeys(folders, Row({*allowed, *folders, *COMMON}, order))
    return rows


def folder_of(module):
    return module.split(".")[1]


def may_import(table, folder, module):
    if folder == "ops":
        return module == "tilekit" or folder_of(module) == "ops"
    return module not in ENTRY_POINTS and folder_of(module) in table[folder].may_import


def test_no_modules_form_a_cycle(graph):
    order = graphlib.TopologicalSorter(graph).static_order()  # A `CycleError` names the modules.
    assert set(order) == MODULES.keys()


def test_the_table_lists_every_folder(table):
    assert table.keys() == set(map(folder_of, MODULES.keys() - ENTRY_POINTS))


def test_folders_import_only_what_the_table_allows(graph, table):
    forbidden = [
        f"{module} imports {imported}"
        for module in graph.keys() - ENTRY_POINTS
        for imported in graph[module]
        if not may_import(table, folder_of(module), imported)
    ]
    assert forbidden == []


@pytest.mark.parametrize("folder", ["frontend", "passes"])
def test_subfolders_import_only_those_before_them(graph, table, folder):
    order = table[folder].ordered_subfolders
    assert set(order) == {path.parent.name for path in ROOT.glob(f"tilekit/{folder}/*/__init__.py")}
    rank = {
        module: position
        for position, subfolder in enumerate(order)
        for module in MODULES
        if f"{module}.".startswith(f"tilekit.{folder}.{subfolder}.")
    }
    forbidden = [
        f"{module} imports {imported}"
        for module in rank
        for imported in graph[module] & rank.keys()
        if rank[imported] > rank[module]
    ]
    assert forbidden == []

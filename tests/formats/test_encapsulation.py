"""Code outside arena/formats asks for a format's traits, and never which format it is."""

import ast
import re
from pathlib import Path

import arena
from arena.formats.policy import POLICIES

ROOT = Path(arena.__file__).parent
CONCRETE = {f"arena.formats.{name}" for name in ("round_robin", "ladder", "knockout", "match")}
# The beginnings of the paths that may import a concrete format.
MAY_IMPORT = {
    "arena.formats.ladder": ("standings/ladder.py",),  # the ladder's own tally
    "arena.formats.match": ("checks/", "runner/"),  # `arena compare` creates and scores its match
}
# Its "ladder" is a kind of starter file, like "season".
NOT_ABOUT_FORMATS = "cli/scaffolding.py"


def files_outside_formats(suffix):
    paths = {path.relative_to(ROOT).as_posix(): path for path in ROOT.rglob(f"*{suffix}")}
    assert paths
    for name, path in paths.items():
        if not name.startswith("formats/"):
            yield name, path.read_text(encoding="utf-8")


def names_a_format(node):
    return any(isinstance(each, ast.Constant) and each.value in POLICIES for each in ast.walk(node))


def imported_modules(node):
    if isinstance(node, ast.ImportFrom):
        return {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
    return {each.name for each in node.names} if isinstance(node, ast.Import) else set()


def test_no_module_compares_a_formats_name_or_imports_a_concrete_format():
    found = []
    for name, text in files_outside_formats(".py"):
        for node in ast.walk(ast.parse(text)):
            is_comparison = isinstance(node, ast.Compare | ast.MatchValue)
            if is_comparison and name != NOT_ABOUT_FORMATS and names_a_format(node):
                found.append(f"{name}:{node.lineno} compares a format's name")
            for module in imported_modules(node) & CONCRETE:
                if not name.startswith(MAY_IMPORT.get(module, ())):
                    found.append(f"{name}:{node.lineno} imports {module}")
    assert found == []


def test_no_template_compares_a_formats_name():
    comparison = re.compile(rf"""([=!]=|\bin) [(\[]?["']({"|".join(POLICIES)})["']""")
    assert [name for name, text in files_outside_formats(".html") if comparison.search(text)] == []

"""The rules of docs/contributing.md that a program can check."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import skhet

ROOT = Path(skhet.__file__).parent


def module_name(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


SOURCES = {module_name(p): p.read_text(encoding="utf-8") for p in ROOT.rglob("*.py")}
TREES = {name: ast.parse(source) for name, source in SOURCES.items()}


def imports_of(module):
    """Also those inside functions, and those that are only for types."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                found.add(submodule if submodule in TREES else node.module)
    return found & TREES.keys() - {module}


def test_no_files_refer_to_each_other_in_a_circle():
    order = TopologicalSorter({name: imports_of(name) for name in TREES}).static_order()
    assert set(order) == set(TREES)


def test_no_two_things_share_a_name():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            is_function = isinstance(node, ast.FunctionDef)
            is_shared = is_function and node.name[0] != "_" and node.name != "main"
            if is_shared or isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


@pytest.mark.parametrize("folder", ["active", "app"])
def test_the_learner_and_the_command_use_only_the_classifiers_protocol(folder):
    inner = re.compile(
        r"skhet\.(embedding\._(?!protocol)|evidence|network|preparation)"
    )
    users = [name for name in TREES if name.startswith(f"skhet.{folder}")]
    assert not [name for name in users if any(map(inner.match, imports_of(name)))]


def test_no_estimator_is_passed_without_its_type():
    hidden = re.compile(r"\b(learner|classifier|augmenter): Any\b")
    assert not [name for name, source in SOURCES.items() if hidden.search(source)]


def test_importing_adds_only_real_modules():
    program = """
import sys
from skhet import *
ours = [module for name, module in sys.modules.items() if name.startswith("skhet")]
assert all(getattr(module, "__file__", None) for module in ours)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_commands_help_imports_no_numerical_library():
    program = """
import sys
from skhet.app.__main__ import main
try:
    main(["label", "--help"])
except SystemExit:
    sys.exit(bool({"numpy", "sklearn", "pandas"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"--classes" in done.stdout

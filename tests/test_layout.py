"""Imports and includes point one way, as docs/architecture.md says."""

import ast
import re
import sys

import pytest
from places import PROJECT

PACKAGE = PROJECT / "python/caffe_dcn"
PYTHON_ROWS = [
    "cli",
    "creating training evaluation offsets importing exporting zoo",
    "inference",
    "runs recipes",
    "networks",
    "datasets weights",
    "runtime",
]
KERNEL_ROWS = [
    "conv deformable_conv roi boxes crf pointwise",
    "matmul sampling",
    "simd cuda",
    "common",
]


def below(rows, name):
    (row,) = (i for i, it in enumerate(rows) if name in it.split())
    return {name, *" ".join(rows[row + 1 :]).split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (it.name for it in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{it.name}" for it in node.names)


def includes(folder):
    for path in folder.rglob("*.*"):
        for name in re.findall(r'#include ["<](.*)[">]', path.read_text()):
            yield path, name


@pytest.mark.parametrize("package", " ".join(PYTHON_ROWS).split())
def test_a_package_imports_only_from_the_rows_below_it(package):
    allowed = below(PYTHON_ROWS, package) | ({"plugin"} if package == "cli" else set())
    wrong = [
        (path.name, name)
        for path in (PACKAGE / package).rglob("*.py")
        for name in imports(path)
        if name.startswith("caffe_dcn.") and name.split(".")[1] not in allowed
    ]
    assert not wrong


def test_every_module_has_a_row():
    names = {it.name for it in PACKAGE.iterdir()} - {"__init__.py", "__pycache__", "py.typed"}
    assert names == {"plugin", *" ".join(PYTHON_ROWS).split()}


def test_the_plugin_needs_only_the_standard_library():
    shared = "caffe_dcn.runtime.errors", "caffe_dcn.runtime.files"
    paths = [
        *PACKAGE.glob("plugin/*.py"),
        PACKAGE / "runtime/errors.py",
        PACKAGE / "runtime/files.py",
    ]
    for name in (name for path in paths for name in imports(path)):
        is_ours = name.startswith(("caffe_dcn.plugin.", *shared))
        assert is_ours or name.split(".")[0] in sys.stdlib_module_names, name


def test_kernels_are_free_of_caffe_and_include_only_those_below():
    kernels, folders = PROJECT / "layers/kernels", " ".join(KERNEL_ROWS).split()
    for path, name in (*includes(kernels), *includes(PROJECT / "include/caffe/kernels")):
        assert not name.startswith("caffe/") or name.startswith("caffe/kernels/"), (path, name)
        if (folder := name.split("/")[0]) in folders:
            assert folder in below(KERNEL_ROWS, path.parent.name), (path, name)


def test_layers_know_nothing_of_python():
    for path, name in (*includes(PROJECT / "layers"), *includes(PROJECT / "include")):
        assert not re.search("python|pybind", name, re.IGNORECASE), (path, name)

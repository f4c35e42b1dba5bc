"""Our changes to Caffe's files are patches, which also fit a tree that has moved on."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from places import CAFFE, PROJECT

from caffe_dcn import DcnError
from caffe_dcn.plugin.blocks import ChangedFile, without_our_blocks
from caffe_dcn.plugin.overlay import overlay
from caffe_dcn.plugin.patching import PATCHES, Hunk
from caffe_dcn.plugin.stage import stage


@pytest.fixture
def tree(tmp_path):
    return shutil.copytree(CAFFE, tmp_path / "caffe", ignore=shutil.ignore_patterns(".git"))


def test_git_makes_the_same_of_them(tree):
    ours = overlay(PROJECT, tree).edited
    for patch in sorted(PATCHES.glob("*.patch")):
        subprocess.run(["git", "apply", "--whitespace=nowarn", patch], cwd=tree, check=True)
    marks = tuple(
        f"{mark} {word}".encode()
        for mark in ("//", "#")
        for word in ("BEGIN caffe-dcn", "END caffe-dcn", "was: ")
    )
    for name in ours.keys() - {"src/caffe/proto/caffe.proto"}:
        lines = [it for it in ours[name].splitlines() if not it.startswith(marks)]
        assert lines == (tree / name).read_bytes().splitlines(), name


def patched(text, marked="  a|  b|  c|- d|+ D|  e|  f|  g"):
    file = ChangedFile("x.cpp", "".join(f"{it}\n" for it in text))
    hunk = Hunk("test.patch", "x.cpp", 1, [(it[0], f"{it[2:]}\n") for it in marked.split("|")])
    return "".join(it.strip() for it in file.lines()) if hunk.apply(file) else None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abcdefg", "abcDefg"),
        ("xxxabcdefg", "xxxabcDefg"),  # moved
        ("dxxcdexx", "dxxcDexx"),  # with other lines nearby
        ("abcDefg", "abcDefg"),  # the fork has made the change too
        ("xcdexcdex", None),  # it could be either
        ("abcXefg", None),
    ],
)
def test_where_a_hunk_fits(text, expected):
    assert patched(text) == expected


@given(st.lists(st.tuples(st.integers(0, 20), st.text(" +-", max_size=5)), max_size=5))
def test_any_changes_can_be_undone(changes):
    original = [f"line {it}\n" for it in range(8)]
    file, expected = ChangedFile("x.py", "".join(original)), list(original)
    for start, states in changes:
        place = start = min(start, len(expected))
        marked = []
        for state in states:
            if state == "+":
                expected.insert(place, "new\n")
            elif place == len(expected):
                continue
            marked.append((state, expected.pop(place) if state == "-" else expected[place]))
            place += state != "-"
        file.change(start, marked)
    assert file.lines() == expected and without_our_blocks(file.text()) == "".join(original)


def test_a_forks_binding_is_not_dropped_unasked(tree, tmp_path, monkeypatch, cli):
    cli("install", tree)
    stage(PROJECT, tree, tmp_path / "staged")
    with (tree / "python/caffe/_caffe.cpp").open("a") as binding:
        binding.write("// theirs\n")
    with pytest.raises(DcnError, match=r"_caffe\.cpp has changes"):
        stage(PROJECT, tree, tmp_path / "staged")
    monkeypatch.setenv("CAFFE_DCN_DROP_BINDING", "1")
    stage(PROJECT, tree, tmp_path / "staged")

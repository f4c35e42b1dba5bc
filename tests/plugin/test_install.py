"""Adding the plugin to a user's own Caffe tree. scripts/test_installs.sh builds such trees."""

import shutil
import subprocess
import sys

import pytest
from places import CAFFE, PROJECT

from caffe_dcn.plugin.overlay import read_files

PROTO = "src/caffe/proto/caffe.proto"


@pytest.fixture
def tree(tmp_path):
    left_out = shutil.ignore_patterns(".git", "docs", "examples", "models")
    return shutil.copytree(CAFFE, tmp_path / "my caffe", ignore=left_out)


def state(tree):
    modes = {path: path.stat().st_mode for path in tree.rglob("*")}
    return read_files(tree, ""), modes


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def add_fork_layer(tree, kind, field, message=""):
    (tree / f"src/caffe/layers/their_{kind}.cpp").write_text(f"REGISTER_LAYER_CLASS({kind});\n")
    start = "message LayerParameter {\n"
    edit(tree / PROTO, start, f"{message}\n{start}  {field}\n")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_it_is_idempotent_and_comes_out_byte_for_byte(tree, cli, ending):
    for name, content in read_files(tree, "").items():
        (tree / name).write_bytes(content.replace(b"\n", ending))
    before = state(tree)
    assert f"edit {PROTO}" in cli("install", tree, "--dry-run")
    assert state(tree) == before
    # -S hides every installed package.
    subprocess.run([sys.executable, "-S", PROJECT / "scripts/install.py", tree], check=True)
    assert "DeformableConvolutionParameter" in (tree / PROTO).read_text()
    assert "Changed 0 files" in cli("install", tree)
    cli("install", tree, "--remove")
    assert state(tree) == before


def test_the_users_own_edits_are_never_lost(tree, cli):
    cli("install", tree)
    edit(tree / "src/caffe/net.cpp", "namespace caffe {", "// mine\nnamespace caffe {")
    edit(
        ours := tree / "src/caffe/dcn/segmentation/interp_layer.cpp",
        "namespace caffe",
        "// mine\nnamespace caffe",
    )
    for options in ([], ["--remove"]):
        with pytest.raises(SystemExit, match=r"have been edited.*\n.*interp_layer\.cpp"):
            cli("install", tree, *options)
    ours.unlink()
    cli("install", tree, "--remove")
    assert (tree / "src/caffe/net.cpp").read_text().replace("// mine\n", "") == (
        CAFFE / "src/caffe/net.cpp"
    ).read_text()
    assert "// mine" in (tree / "src/caffe/net.cpp").read_text()


def test_a_forks_own_roi_pooling_stays(tree, cli):
    fields = "optional uint32 pooled_h = 1;\noptional uint32 pooled_w = 2;\n"
    fields += "optional float spatial_scale = 3;"
    holder = "optional ROIPoolingParameter roi_pooling_param = 8266711;"
    add_fork_layer(tree, "ROIPooling", holder, f"message ROIPoolingParameter {{\n{fields}\n}}")
    assert "Keeping the tree's own ROIPooling" in cli("install", tree)
    assert not list(tree.glob("src/caffe/dcn/**/roi_pooling_layer.cpp"))
    subprocess.run(["protoc", PROTO, "-o", "/dev/null"], cwd=tree, check=True)


@pytest.mark.parametrize(
    ("kind", "field", "message"),
    [
        ("DeformableConvolution", "", r"their_DeformableConvolution\.cpp has its own"),
        ("Interp", "", "has its own Interp"),  # without our fields
        ("Other", "optional bool theirs = 999;", "field 999 of LayerParameter is theirs"),
    ],
)
def test_a_clash_is_named_before_anything_changes(tree, cli, kind, field, message):
    add_fork_layer(tree, kind, field)
    before = state(tree)
    with pytest.raises(SystemExit, match=message):
        cli("install", tree)
    assert state(tree) == before


def test_trees_that_do_not_fit_are_named(tree, cli):
    with pytest.raises(SystemExit, match="not a Caffe source tree"):
        cli("install", tree / "src")
    (tree / "tools/caffe.cpp").write_text("// rewritten by a fork\n")
    with pytest.raises(SystemExit, match=r"tools/caffe\.cpp near line \d+, for 01-exceptions"):
        cli("install", tree)

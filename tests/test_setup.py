"""Adding the plugin to a Caffe tree, and the scripts that users start with."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from test_pretrained import hub_file

from caffe_dcn import DcnError
from caffe_dcn.plugin.overlay import overlay, read_files
from caffe_dcn.plugin.stage import stage

PROJECT = Path(__file__).parents[1]
CAFFE = Path(os.environ.get("CAFFE_ROOT") or PROJECT / "build/caffe-source")


@pytest.fixture
def staged(tmp_path):
    stage(PROJECT, CAFFE, tmp_path)
    return tmp_path


def test_adding_the_plugin_again_changes_nothing(staged):
    assert overlay(PROJECT, staged) == overlay(PROJECT, CAFFE)


def test_staging_touches_only_what_differs(staged):
    def times():
        return {name: (staged / name).stat().st_mtime_ns for name in read_files(staged, "")}

    before = times()
    (staged / "src/caffe/dcn/removed_since.cpp").write_text("")
    stage(PROJECT, CAFFE, staged)
    assert times() == before


def test_trees_that_do_not_fit_are_named(staged):
    with pytest.raises(DcnError, match="not a Caffe source tree"):
        overlay(PROJECT, staged / "src")
    (staged / "tools/caffe.cpp").write_text("// rewritten by a fork\n")
    with pytest.raises(DcnError, match=r"tools/caffe\.cpp differs too much"):
        overlay(PROJECT, staged)


def test_setup_explains_a_wrong_caffe_root(tmp_path):
    environment = os.environ | {"CAFFE_ROOT": str(tmp_path)}
    process = subprocess.run(
        [PROJECT / "scripts/setup.sh"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 1 and "is not a Caffe source tree" in process.stderr


def test_the_quick_start_shortened(tmp_path):
    hub_file("resnet18")
    command = [PROJECT / "scripts/quickstart.sh", tmp_path / "my first"]
    output = subprocess.check_output(
        command, env=os.environ | {"QUICKSTART_ITERATIONS": "20"}, text=True
    )
    assert re.search(r"Iteration 0, loss = .*\d  mIoU\n", output, re.DOTALL)
    assert len(list(tmp_path.glob("my first/pictures/*/*_overlay.jpg"))) == 16

"""The scripts that users start with."""

import os
import re
import subprocess

import pytest
from places import CAFFE, PROJECT
from weight_files import hub_file

from caffe_dcn.plugin.overlay import read_files
from caffe_dcn.plugin.stage import stage


@pytest.fixture
def staged(tmp_path):
    stage(PROJECT, CAFFE, tmp_path)
    return tmp_path


def test_staging_touches_only_what_differs(staged):
    def times():
        return {name: (staged / name).stat().st_mtime_ns for name in read_files(staged, "")}

    before = times()
    (staged / "src/caffe/dcn/removed_since.cpp").write_text("")
    stage(PROJECT, CAFFE, staged)
    assert times() == before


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

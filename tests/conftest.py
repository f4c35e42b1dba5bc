import os
from pathlib import Path

import pytest
from hypothesis import settings
from synthetic import write_list_dataset, write_resnet

from caffe_dcn.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder with golden/ and data/, which are not ours to publish."""
    if "CAFFE_DCN_SHARED" not in os.environ:
        pytest.skip("CAFFE_DCN_SHARED is not set")
    return Path(os.environ["CAFFE_DCN_SHARED"])


@pytest.fixture(scope="session")
def resnet18_file(tmp_path_factory):
    return write_resnet(tmp_path_factory.mktemp("weights") / "resnet18.safetensors", "resnet18")


@pytest.fixture
def dataset(tmp_path):
    return write_list_dataset(tmp_path / "data")


@pytest.fixture(scope="session")
def new_run(resnet18_file):
    """Calls `caffe-dcn new` for a ResNet-18 with random weights, and returns the folder."""

    def new(data, out, *options):
        trunk = ["--backbone", "resnet18", "--weights", resnet18_file]
        main(list(map(str, ["new", "deeplab", "--data", data, "--out", out, *trunk, *options])))
        return out

    return new


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, new_run):
    """Shared between tests, which must not change it. Its dataset lies beside it, in data/."""
    folder = tmp_path_factory.mktemp("trained")
    options = "--iterations", 150, "--short-side", 128  # enlarged, or stride 16 misses the gaps
    run = new_run(write_list_dataset(folder / "data"), folder / "run", *options)
    main(["train", str(run)])
    return run

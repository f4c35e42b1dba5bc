import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from synthetic import write_coco_boxes, write_list_dataset, write_resnet, write_voc_boxes

from caffe_dcn.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("long", deadline=None, database=None, max_examples=20_000)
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


@pytest.fixture
def voc(tmp_path):
    return write_voc_boxes(tmp_path / "voc")


@pytest.fixture
def coco(tmp_path):
    return write_coco_boxes(tmp_path / "coco")


@pytest.fixture(scope="session")
def new_run(resnet18_file):
    """Calls `caffe-dcn new` for a ResNet-18 with random weights, and returns the folder."""

    def new(data, out, *options, model="deeplab"):
        trunk = ["--backbone", "resnet18", "--weights", resnet18_file]
        main(list(map(str, ["new", model, "--data", data, "--out", out, *trunk, *options])))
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


@pytest.fixture(scope="session")
def overfit(new_run):
    """Makes and trains a detector, unaugmented and at the rate that a random trunk needs."""

    def overfit(data, out, model, *options):
        run = new_run(data, out, "--no-mirror", "--short-side", 96, *options, model=model)
        edits = {
            "solver": ("base_lr: 0.0005", "base_lr: 0.003"),
            "train": ("min_scale: 0.7 max_scale: 1.15", ""),
        }
        for name, (old, new) in edits.items():
            path = run / f"{name}.prototxt"
            path.write_text(path.read_text().replace(old, new))
        main(["train", str(run)])
        return run

    return overfit


@pytest.fixture(scope="session")
def trained_detector(tmp_path_factory, overfit):
    """Gives the run of a model that has learnt four images by heart. Tests must not change it."""

    @cache
    def trained(model):
        folder = tmp_path_factory.mktemp(model)
        return overfit(write_voc_boxes(folder / "data"), folder / "run", model, "--iterations", 250)

    return trained


@pytest.fixture
def cli(capsys):
    """Calls `caffe-dcn`, and returns what it printed."""

    def call(*arguments):
        capsys.readouterr()
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return call

"""Makes a run folder from a dataset and a pretrained trunk."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from caffe_dcn import run
from caffe_dcn.datasets import open_dataset
from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import write_records
from caffe_dcn.errors import DcnError
from caffe_dcn.networks import deeplab
from caffe_dcn.networks.resnet import ResNet
from caffe_dcn.options import NewOptions
from caffe_dcn.pycaffe import Message, caffe, write_prototxt
from caffe_dcn.recipe import HEAD_LR_MULT, Recipe
from caffe_dcn.weights.caffemodel import assign
from caffe_dcn.weights.pretrained import MEAN_BGR, Pretrained, load_pretrained

_NEW_LAYER = re.compile(r"fc6|score|upsampling|.*_offset")


def create_run(options: NewOptions, folder: Path) -> None:
    """Either makes the whole folder or leaves nothing."""
    dataset = open_dataset(options.data)
    with _appearing_whole(folder) as draft:
        pretrained = load_pretrained(options.backbone, options.weights)
        trunk = ResNet(
            options.backbone,
            pretrained.form,
            pretrained.stem_bias,
            dilation=options.dilation,
            deformable_layers=options.deformable_layers,
        )
        classes = len(dataset.classes)
        # Before the data, which can take minutes: a misfit should show at once.
        _write_initial_weights(
            deeplab.deploy_net(trunk, classes, 64, 64), pretrained, options.seed, draft
        )

        recipe = Recipe(options, _store_splits(dataset, options, draft), MEAN_BGR[trunk.form])
        train_net = deeplab.train_net(trunk, classes, recipe.data_param(), HEAD_LR_MULT)
        write_prototxt(train_net, draft / run.TRAIN_NET)
        write_prototxt(
            deeplab.deploy_net(trunk, classes, *recipe.input_size()), draft / run.DEPLOY_NET
        )
        write_prototxt(recipe.solver(), draft / run.SOLVER)
        run.Run(
            draft, options.model, dataset.classes, options.ignore_label, recipe.preprocessing()
        ).write_manifest()


@contextmanager
def _appearing_whole(folder: Path) -> Iterator[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DcnError(f"{folder} exists already; choose another --out, or delete it first")
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.{os.getpid()}.partial")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_initial_weights(
    definition: Message, pretrained: Pretrained, seed: int, folder: Path
) -> None:
    write_prototxt(definition, folder / run.DEPLOY_NET)
    caffe.set_random_seed(seed)
    net = caffe.Net(str(folder / run.DEPLOY_NET), caffe.TEST)
    assign(
        net, pretrained.weights, pretrained.source, list(filter(_NEW_LAYER.fullmatch, net.params))
    )
    # A deeper ResNet has every layer of a shallower one, but half of it is no pretrained trunk.
    if unused := [name for name in pretrained.weights if name not in net.params]:
        raise DcnError.listing(f"{pretrained.source} has layers that this network lacks", unused)
    net.save(str(folder / run.INITIAL_WEIGHTS))


def _store_splits(dataset: Dataset, options: NewOptions, folder: Path) -> list[tuple[int, int]]:
    """Stores the training split, and val if there is one. Returns the training images' sizes."""
    sizes = []
    class_pixels = np.zeros(len(dataset.classes), np.int64)

    def records(split: str) -> Iterator[Message]:
        reader = SplitReader(dataset, split, options.ignore_label)
        for sample in tqdm(reader, f"Reading {split}", unit="image"):
            if split == options.train_split:
                sizes.append(sample.size)
                class_pixels[:] += sample.class_pixels
            yield sample.record

    problems = []
    for split in dict.fromkeys([options.train_split, *({"val"} & set(dataset.splits()))]):
        database = folder / run.lmdb_name(split)
        database.parent.mkdir(exist_ok=True)
        try:
            write_records(database, records(split))
        except DcnError as error:
            problems.append(str(error))
    if problems:
        raise DcnError("\n".join(problems))
    if np.count_nonzero(class_pixels) < 2:
        raise DcnError(
            "the training masks show fewer than two classes, so there is nothing to learn. Each "
            f"pixel must hold its class's index, from 0; {options.ignore_label} means unlabelled."
        )
    return sizes

"""Makes a run folder from a dataset and a pretrained trunk."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.boxes import ANY_OBJECT, BoxDataset
from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.levels import fit_levels
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.datasets.store import write_records
from caffe_dcn.inference.detector import Detector
from caffe_dcn.networks.initial_weights import require_fit, write_initial_weights
from caffe_dcn.networks.trunks.pretrained import load_pretrained
from caffe_dcn.recipes.blueprint import Blueprint, make_trunk
from caffe_dcn.recipes.fitted import Survey, fitted_recipe
from caffe_dcn.recipes.options import DETECTORS, NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runs import run
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import writing_folder
from caffe_dcn.runtime.images import decode
from caffe_dcn.runtime.progress import image_progress
from caffe_dcn.runtime.pycaffe import Message


def create_run(options: NewOptions, data: Path, folder: Path, gpu: int | None = None) -> None:
    """Either makes the whole folder or leaves nothing. The GPU is for making proposals."""
    dataset: Dataset = (
        open_boxes(data, ANY_OBJECT if options.class_agnostic else None)
        if options.detects
        else open_masks(data)
    )
    with writing_folder(folder, run.MANIFEST) as draft:
        # All that can fail comes before the data, which can take minutes.
        published = paper_recipe(options) if options.paper else None
        pretrained = load_pretrained(options.backbone, options.weights)
        trunk = make_trunk(options, pretrained.form, pretrained.stem_bias)
        trunk = replace(trunk, **pretrained.deformable_settings)
        trunk = replace(trunk, deformable_group=options.deformable_group or trunk.deformable_group)
        require_fit(trunk, pretrained)
        proposer = _copy_proposer(options.proposals, draft, gpu) if options.proposals else None

        survey = store_splits(dataset, options, proposer, draft)
        recipe = published or fitted_recipe(options, survey)
        blueprint = Blueprint(options, recipe, trunk, pretrained.form, len(dataset.classes))
        _require_trainable_sizes(blueprint, survey)
        deploy = blueprint.write(draft)[run.DEPLOY_NET]
        write_initial_weights(deploy, pretrained, options.seed, draft / run.INITIAL_WEIGHTS)
        made = run.Run(
            draft, options.model, dataset.classes, options.ignore_label, blueprint.preprocessing()
        )
        with_dataset(made, dataset, options.train_split, survey).write_manifest()


def with_dataset(made: run.Run, dataset: Dataset, train_split: str, survey: Survey) -> run.Run:
    """Adds what a run must remember of the splits that it stores."""
    made = replace(made, preprocessing=replace(made.preprocessing, levels=survey.levels))
    if not isinstance(dataset, BoxDataset):
        return made
    usual = dataset.category_ids(train_split)
    own = {split: dataset.category_ids(split) for split in made.stored_splits()}
    others = {split: ids for split, ids in own.items() if ids and ids != usual}
    return replace(made, category_ids=usual, split_category_ids=others)


def _require_trainable_sizes(blueprint: Blueprint, survey: Survey) -> None:
    scaling, settings = blueprint.preprocessing(), blueprint.recipe.augmentation
    least_scale = min(settings.get("scale_factors", [settings.get("min_scale", 1)]))
    for size, name in survey.names.items():
        with explaining(name, DcnError):
            # MSRA's unpadded pooling has no window for a thinner one.
            if min(scaling.scaled_size(*size)) * least_scale < 3 and not blueprint.trunk.centred:
                raise DcnError("once scaled, it is too thin for this trunk; leave it out")


def _copy_proposer(source: Path, folder: Path, gpu: int | None) -> Detector:
    """Prediction needs the same proposals as training, so the run keeps the network too."""
    origin = run.Run.open(source)
    if origin.model not in DETECTORS or (source / run.PROPOSER).exists():
        raise DcnError(f"{source} has no region proposal network")
    for path in (source / run.MANIFEST, source / run.DEPLOY_NET, origin.newest_weights()):
        copy = folder / run.PROPOSER / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return Detector(run.Run.open(folder / run.PROPOSER), gpu=gpu)


def store_splits(
    dataset: Dataset, options: NewOptions, proposer: Detector | None, folder: Path
) -> Survey:
    """Stores the training split, and val if there is one."""
    survey = Survey(fit_levels([it.image for it in dataset.entries(options.train_split)]))

    def records(split: str) -> Iterator[Message]:
        reader = SplitReader(dataset, split, options.ignore_label, survey.levels)
        for sample in image_progress(reader, f"Reading {split}"):
            if split == options.train_split:
                survey.add(sample)
                if proposer:
                    boxes = proposer.proposals(decode(sample.record.image, "RGB"))
                    sample.record.proposal.extend(boxes.ravel().tolist())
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
    if options.detects and not survey.classes:
        raise DcnError(
            f"split '{options.train_split}' has no objects, so there is nothing to learn"
        )
    if not options.detects and len(survey.classes) < 2:
        raise DcnError(
            "the training masks show fewer than two classes, so there is nothing to learn. Each "
            f"pixel must hold its class's index, from 0; {options.ignore_label} means unlabelled."
        )
    return survey

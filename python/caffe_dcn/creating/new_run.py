"""Makes a run folder from a dataset and a pretrained trunk."""

import shutil
from dataclasses import replace
from pathlib import Path

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.boxes import ANY_OBJECT
from caffe_dcn.datasets.dataset import Dataset
from caffe_dcn.datasets.survey import Survey
from caffe_dcn.inference.detector import Detector
from caffe_dcn.networks.initial_weights import require_fit, write_initial_weights
from caffe_dcn.networks.trunks.pretrained import load_pretrained
from caffe_dcn.recipes.blueprint import Blueprint, make_trunk
from caffe_dcn.recipes.fitted import fitted_recipe
from caffe_dcn.recipes.models import detects
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runs.run import Run
from caffe_dcn.runs.storing import store_splits, with_dataset
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import writing_folder


def create_run(options: NewOptions, data: Path, folder: Path, gpu: int | None = None) -> None:
    """Either makes the whole folder or leaves nothing. The GPU is for making proposals."""
    dataset: Dataset = (
        open_boxes(data, ANY_OBJECT if options.class_agnostic else None)
        if options.detects
        else open_masks(data)
    )
    with writing_folder(folder, run_files.MANIFEST) as draft:
        # All that can fail comes before the data, which can take minutes.
        published = paper_recipe(options) if options.paper else None
        pretrained = load_pretrained(options.backbone, weights_source(options.weights))
        trunk = make_trunk(options, pretrained.form, pretrained.stem_bias)
        trunk = replace(trunk, **pretrained.deformable_settings)
        trunk = replace(trunk, deformable_group=options.deformable_group or trunk.deformable_group)
        require_fit(trunk, pretrained)
        proposer = _copy_proposer(options.proposals, draft, gpu) if options.proposals else None

        survey = store_splits(
            dataset,
            draft,
            options.train_split,
            options.ignore_label,
            proposer.proposals if proposer else None,
        )
        recipe = published or fitted_recipe(options, survey)
        blueprint = Blueprint(options, recipe, trunk, pretrained.form, len(dataset.classes))
        preprocessing = Preprocessing(**blueprint.scaling())
        _require_trainable_sizes(blueprint, preprocessing, survey)
        deploy = blueprint.write(draft)[run_files.DEPLOY_NET]
        write_initial_weights(deploy, pretrained, options.seed, draft / run_files.INITIAL_WEIGHTS)
        made = Run(draft, options.model, dataset.classes, options.ignore_label, preprocessing)
        with_dataset(made, dataset, options.train_split, survey).write_manifest()


def weights_source(named: str | None) -> str | None:
    """A run folder stands for its newest snapshot."""
    return str(Run.open(Path(named)).newest_weights()) if named and Path(named).is_dir() else named


def _require_trainable_sizes(blueprint: Blueprint, scaling: Preprocessing, survey: Survey) -> None:
    settings = blueprint.recipe.augmentation
    least_scale = min(settings.get("scale_factors", [settings.get("min_scale", 1)]))
    for size, name in survey.names.items():
        with explaining(name, DcnError):
            # MSRA's unpadded pooling has no window for a thinner one.
            if min(scaling.scaled_size(*size)) * least_scale < 3 and not blueprint.trunk.centred:
                raise DcnError("once scaled, it is too thin for this trunk; leave it out")


def _copy_proposer(source: Path, folder: Path, gpu: int | None) -> Detector:
    """Prediction needs the same proposals as training, so the run keeps the network too."""
    origin = Run.open(source)
    if not detects(origin.model) or (source / run_files.PROPOSER).exists():
        raise DcnError(f"{source} has no region proposal network")
    for path in (
        source / run_files.MANIFEST,
        source / run_files.DEPLOY_NET,
        origin.newest_weights(),
    ):
        copy = folder / run_files.PROPOSER / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return Detector(Run.open(folder / run_files.PROPOSER), gpu=gpu)

"""The prototxts and caffemodels of py-faster-rcnn, py-R-FCN, DeepLab v2 and the older ports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.importing import fork_networks
from caffe_dcn.importing.fork_layers import convert
from caffe_dcn.importing.fork_solvers import moved_solver, run_solver
from caffe_dcn.importing.fork_text import read_fork_text
from caffe_dcn.importing.imported import Imported
from caffe_dcn.importing.input_scaling import InputScaling, apply_scaling, input_scaling
from caffe_dcn.importing.rcnn_config import RcnnConfig
from caffe_dcn.networks.blocks import FROZEN
from caffe_dcn.networks.heads.detectors import CLASS_PROBABILITIES
from caffe_dcn.recipes.blueprint import make_solver
from caffe_dcn.recipes.models import detects
from caffe_dcn.recipes.options import NewOptions
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runs.run import OTHER_NETWORK
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError
from caffe_dcn.runtime.pycaffe import Message, caffe, caffe_pb2, make_net
from caffe_dcn.runtime.wiring import DEFORMABLE, producer
from caffe_dcn.weights.caffemodel import (
    read_caffemodel,
    require_none_dropped,
    stored_border,
    stored_deviations,
    weights_of,
)
from caffe_dcn.weights.regression import fit_regressor

_ASK_MEAN = "the files do not say what mean it takes from its input; give --mean B,G,R"
_RPN_DELTAS = "rpn_deltas"


@dataclass(frozen=True)
class Told:
    """What the user says beside the files."""

    mean: Sequence[float] | None = None
    scale: float | None = None
    has_classes: bool = False


def import_prototxts(files: Sequence[Path], told: Told) -> Imported:
    caffemodel = _only("caffemodel", {it: it for it in files if it.suffix.lower() == ".caffemodel"})
    yml = _only("YAML file", {it: it for it in files if it.suffix.lower() in (".yml", ".yaml")})
    texts = [read_fork_text(it) for it in files if it not in (caffemodel, yml)]
    solver = _only("solver", {it.path: it.solver for it in texts if it.solver})
    nets = {it.path: it.net for it in texts if it.net}
    train = _only("training network", {path: it for path, it in nets.items() if _learns(it)})
    test = _only("test network", {path: it for path, it in nets.items() if not _learns(it)})
    if not (train or test):
        raise DcnError("name the network's prototxt too; a caffemodel does not say how to run it")
    if solver and not train:
        raise DcnError("a solver needs its training network; name that prototxt too")

    mines = train and any(it.type == "BoxAnnotatorOHEM" for it in train.layer)
    config = RcnnConfig.read(yml) if yml else RcnnConfig.usual(bool(mines))
    imported = _Import(test, train, solver, config, told, has_yml=bool(yml)).result()
    if yml and not detects(imported.model):
        raise DcnError(f"{yml} is for a detector, and this network is none")
    if caffemodel:
        stored, deploy = read_caffemodel(caffemodel), imported.prototxts[run_files.DEPLOY_NET]
        _follow_stored_borders(imported, stored)
        require_none_dropped(stored, deploy.layer, str(caffemodel))
        imported.weights = fit_regressor(
            weights_of(stored), stored_deviations(stored.layer), deploy
        )
    if train and detects(imported.model) and config["TRAIN.RPN_NORMALIZE_TARGETS"]:
        _normalise_rpn(imported, config["TRAIN.RPN_NORMALIZE_STDS"])
    return imported


def _only(what: str, found: dict[Path, Message]) -> Message | None:
    if len(found) > 1:
        raise DcnError.listing(f"name only one {what} of these", map(str, found))
    return next(iter(found.values()), None)


def _learns(net: Message) -> bool:
    return any("Loss" in layer.type or any(layer.loss_weight) for layer in net.layer)


@dataclass
class _Import:
    test: Message | None
    train: Message | None
    solver: Message | None
    config: RcnnConfig
    told: Told
    has_yml: bool

    def result(self) -> Imported:
        layers = convert(self.test or self.train, caffe.TEST, self.config)
        if all(it.bottom for it in layers):  # its data layer may be for training alone
            training = convert(self.test or self.train, caffe.TRAIN, self.config)
            layers = [it for it in training if not it.bottom] + layers
        kinds = {layer.type for layer in layers}
        if not fork_networks.name_input(layers):
            return self._other()
        if "Proposal" in kinds and any(it.endswith("ROIPooling") for it in kinds):
            return self._detector(layers, "faster-rcnn" if "InnerProduct" in kinds else "rfcn")
        return self._segmenter(layers) if fork_networks.may_segment(layers) else self._other()

    def _nets(self) -> list[Message]:
        return [it for it in (self.test, self.train) if it]

    def _scaling(self) -> InputScaling | None:
        return input_scaling(self._nets(), self.told.mean, self.told.scale)

    def _detector(self, layers: list[Message], model: str) -> Imported:
        usual, scaling = self.config.preprocessing(), self._scaling()
        is_theirs = any(it.type == "Python" for net in self._nets() for it in net.layer)
        if not (scaling or is_theirs or self.has_yml):
            return self._other(_ASK_MEAN)
        scaling = scaling or InputScaling(usual.mean_bgr)
        deviations = self.config["TRAIN.BBOX_NORMALIZE_STDS"] if self.train else []
        for layer in (it for net in self._nets() for it in net.layer):  # our own layers say
            if layer.type == "ImageSampleData":
                data = layer.image_sample_data_param
                usual = replace(usual, short_side=data.short_side, max_long_side=data.max_long_side)
            if layer.type in ("ProposalTarget", "DecodeBoxes"):
                deviations = layer.proposal_target_param.std or layer.decode_boxes_param.std
        deploy = fork_networks.detector(
            [it for it in layers if it.type != "DecodeBoxes"], deviations
        )
        imported = Imported(
            model, replace(usual, mean_bgr=scaling.mean), {run_files.DEPLOY_NET: deploy}
        )
        if not self.has_yml:
            imported.notes.append(
                f"Without a .yml file, it has the mean {scaling.mean} and py-faster-rcnn's other "
                "settings for end-to-end training."
            )
        return self._finished(imported, scaling)

    def _segmenter(self, layers: list[Message]) -> Imported:
        known = [*layers, *(self.train.layer if self.train else ())]
        if not (fork_networks.reads_classes(known) or self.told.has_classes):
            return self._other(
                "if its outputs are the scores of classes, give --classes and --mean"
            )
        has_own_data = any(it.type in ("ImageSegData", "ImageSampleData") for it in known)
        if self.train and not has_own_data:
            return self._other("to use it as a segmenter, import its deploy network with --mean")
        if not (scaling := self._scaling()):
            return self._other(_ASK_MEAN)
        deploy, align = fork_networks.segmenter(layers)
        preprocessing = Preprocessing(scaling.mean, 0, 0, align)
        for data in (it.image_sample_data_param for it in known if it.type == "ImageSampleData"):
            preprocessing = replace(
                preprocessing, short_side=data.short_side, max_long_side=data.max_long_side
            )
        return self._finished(
            Imported("deeplab-v2", preprocessing, {run_files.DEPLOY_NET: deploy}), scaling
        )

    def _other(self, lacking: str = "") -> Imported:
        if self.told.has_classes or self.told.mean or self.told.scale:
            raise DcnError(
                lacking
                or "--data, --classes and --mean are for segmenters and detectors; this is neither"
            )
        nets = {run_files.DEPLOY_NET: self.test or self.train, run_files.TRAIN_NET: self.train}
        prototxts = {name: self._converted(net) for name, net in nets.items() if net}
        if self.solver:
            prototxts[run_files.SOLVER] = moved_solver(self.solver)
        note = "It is neither a segmenter nor a detector, so it runs from pycaffe or `caffe` only"
        notes = [f"{note}{'; ' if lacking else ''}{lacking}."]
        return Imported(OTHER_NETWORK, Preprocessing((0, 0, 0), 0, 0), prototxts, notes=notes)

    def _converted(self, net: Message) -> Message:
        if any(it.type == "ImageSegData" for it in net.layer):
            raise DcnError("ImageSegData is matched only in a network that ends in class scores")
        header = {"name": net.name, "force_backward": net.force_backward or None}
        return caffe_pb2.NetParameter(layer=convert(net, None, self.config), **header)

    def _finished(self, imported: Imported, scaling: InputScaling) -> Imported:
        if self.train:
            self._add_training(imported)
        for name in imported.prototxts.keys() - {run_files.SOLVER}:
            apply_scaling(imported.prototxts[name], scaling)
        return imported

    def _add_training(self, imported: Imported) -> None:
        classes = 0
        if detects(imported.model):
            deploy = make_net(imported.prototxts[run_files.DEPLOY_NET])
            classes = deploy.blobs[CLASS_PROBABILITIES].shape[1]
        layers = convert(self.train, caffe.TRAIN, self.config, classes)
        fork_networks.name_input(layers)
        for layer in layers:
            if layer.type == "ImageSampleData":
                layer.image_sample_data_param.align = imported.preprocessing.align
                layer.image_sample_data_param.source = run_files.lmdb_name("train")
            if layer.type == "SoftmaxWithLoss" and not detects(imported.model):
                # Our records, and the padding of a batch, have one value for it.
                if layer.loss_param.HasField("ignore_label"):
                    imported.ignore_label = layer.loss_param.ignore_label % 256
                layer.loss_param.ignore_label = IGNORED
        schedule = paper_recipe(NewOptions(imported.model, paper="voc")).schedule
        solver = (
            run_solver(self.solver, schedule["max_iter"])
            if self.solver
            else make_solver(schedule, 0)
        )
        if not self.solver:
            imported.notes.append(
                "No solver was given, so it trains by the papers' schedule for VOC."
            )
        elif not self.solver.max_iter:
            imported.notes.append(
                f"The solver has no max_iter, so it trains for {solver.max_iter}."
            )
        imported.prototxts |= {
            run_files.TRAIN_NET: caffe_pb2.NetParameter(layer=layers),
            run_files.SOLVER: solver,
        }


def _normalise_rpn(imported: Imported, deviations: Sequence[float]) -> None:
    """py-R-FCN can learn the RPN's deltas normalised too. A fixed layer multiplies them back."""
    for name in (run_files.TRAIN_NET, run_files.DEPLOY_NET):
        layers = imported.prototxts[name].layer
        position, proposal = next(it for it in enumerate(layers) if it[1].type == "Proposal")
        regressor = producer(layers, proposal.bottom[1])
        scale = caffe_pb2.LayerParameter(
            name=_RPN_DELTAS,
            type="Scale",
            bottom=proposal.bottom[1:2],
            top=[_RPN_DELTAS],
            param=[FROZEN],
        )
        proposal.bottom[1] = _RPN_DELTAS
        layers.insert(position, scale)
        for layer in (it for it in layers if it.type == "AnchorTarget"):
            layer.anchor_target_param.std[:] = deviations
    factors = np.resize(np.array(deviations, np.float32), regressor.convolution_param.num_output)
    imported.constants[_RPN_DELTAS] = [factors]
    if folded := imported.weights.get(regressor.name):
        imported.weights[regressor.name] = [
            np.divide(it.T, factors, dtype=np.float32).T for it in folded
        ]


def _follow_stored_borders(imported: Imported, stored: Message) -> None:
    """An older port's prototxt may have been trained here, and then the weights say so."""
    borders = {layer.name: stored_border(layer) for layer in stored.layer}
    for name in imported.prototxts.keys() - {run_files.SOLVER}:
        for layer in imported.prototxts[name].layer:
            if layer.type == DEFORMABLE and borders.get(layer.name) is not None:
                layer.deformable_convolution_param.border = borders[layer.name]

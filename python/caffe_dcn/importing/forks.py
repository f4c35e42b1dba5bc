"""The prototxts and caffemodels of py-faster-rcnn, py-R-FCN, DeepLab v2 and the older ports."""

from collections.abc import Sequence
from pathlib import Path

from caffe_dcn import run
from caffe_dcn.blueprint import DEEPLAB_V2_MEAN_BGR, make_solver
from caffe_dcn.errors import DcnError
from caffe_dcn.importing import fork_networks
from caffe_dcn.importing.fork_layers import PY_FASTER_RCNN, convert
from caffe_dcn.importing.fork_text import read_fork_text
from caffe_dcn.importing.imported import Imported
from caffe_dcn.networks.detectors import CLASS_PROBABILITIES
from caffe_dcn.networks.wiring import DEFORMABLE
from caffe_dcn.options import DETECTORS, NewOptions
from caffe_dcn.preprocessing import Preprocessing
from caffe_dcn.pycaffe import Message, caffe, caffe_pb2, make_net
from caffe_dcn.recipes.papers import paper_recipe
from caffe_dcn.weights.caffemodel import (
    read_caffemodel,
    stored_border,
    stored_deviations,
    weights_of,
)
from caffe_dcn.weights.regression import fit_regressor

_SEGMENTERS_LAYERS = {"Interp", "Crop", "ImageSampleData"}
_SCHEDULE = """base_lr lr_policy gamma power stepsize stepvalue max_iter iter_size momentum
weight_decay regularization_type clip_gradients"""


def import_prototxts(texts: Sequence[Path], caffemodel: Path | None) -> Imported:
    files = list(map(read_fork_text, texts))
    solver = _only("solver", {it.path: it.solver for it in files if it.solver})
    nets = {it.path: it.net for it in files if it.net}
    train = _only("training network", {path: it for path, it in nets.items() if _learns(it)})
    test = _only("test network", {path: it for path, it in nets.items() if not _learns(it)})
    if not (train or test):
        raise DcnError("name the network's prototxt too; a caffemodel does not say how to run it")

    imported = _deployed(test, train)
    if train and imported.model != run.OTHER_NETWORK:
        _add_training(imported, train, solver)
    if caffemodel:
        stored = read_caffemodel(caffemodel)
        _follow_stored_borders(imported, stored)
        deploy = imported.prototxts[run.DEPLOY_NET]
        imported.weights = fit_regressor(
            weights_of(stored), stored_deviations(stored.layer), deploy
        )
    return imported


def _only(what: str, found: dict[Path, Message]) -> Message | None:
    if len(found) > 1:
        raise DcnError.listing(f"name only one {what} of these", map(str, found))
    return next(iter(found.values()), None)


def _learns(net: Message) -> bool:
    return any("Loss" in layer.type for layer in net.layer)


def _deployed(test: Message | None, train: Message | None) -> Imported:
    layers = convert(test or train, caffe.TEST)
    if not any(not it.bottom for it in layers):  # its data layer may be for training alone
        inputs = [it for it in convert(test or train, caffe.TRAIN) if not it.bottom]
        layers = inputs + layers
    kinds = {layer.type for layer in layers}
    if "Proposal" in kinds and any(it.endswith("ROIPooling") for it in kinds):
        model = "faster-rcnn" if "InnerProduct" in kinds else "rfcn"
        deploy = fork_networks.detector(layers, normalised=bool(train))
        note = "Took image sizes and proposal counts from py-faster-rcnn's defaults."
        return Imported(model, PY_FASTER_RCNN, {run.DEPLOY_NET: deploy}, notes=[note])
    if kinds & _SEGMENTERS_LAYERS and "Proposal" not in kinds:
        means = (it.image_sample_data_param.mean_value for it in layers)
        blue, green, red = next((it for it in means if len(it) == 3), DEEPLAB_V2_MEAN_BGR)
        deploy, align = fork_networks.segmenter(layers)
        preprocessing = Preprocessing((round(blue, 4), round(green, 4), round(red, 4)), 0, 0, align)
        return Imported("deeplab-v2", preprocessing, {run.DEPLOY_NET: deploy})

    prototxts = {run.DEPLOY_NET: _with_layers(test or train, convert(test or train, None))}
    if test and train:
        prototxts[run.TRAIN_NET] = _with_layers(train, convert(train, None))
    note = "It is neither a segmenter nor a detector, so it runs from pycaffe or `caffe` only."
    return Imported(run.OTHER_NETWORK, Preprocessing((0, 0, 0), 0, 0), prototxts, notes=[note])


def _with_layers(net: Message, layers: list[Message]) -> Message:
    header = {it: list(getattr(net, it)) for it in ("input", "input_dim")}
    shapes = [{"dim": shape.dim} for shape in net.input_shape]
    return caffe_pb2.NetParameter(name=net.name, layer=layers, input_shape=shapes, **header)


def _add_training(imported: Imported, train: Message, solver: Message | None) -> None:
    classes = 0
    if imported.model in DETECTORS:
        classes = make_net(imported.prototxts[run.DEPLOY_NET]).blobs[CLASS_PROBABILITIES].shape[1]
    net = caffe_pb2.NetParameter(layer=convert(train, caffe.TRAIN, classes))
    for layer in net.layer:
        if layer.type == "ImageSampleData":
            layer.image_sample_data_param.align = imported.preprocessing.align
    schedule = paper_recipe(NewOptions(imported.model, paper="voc")).schedule
    if solver:
        if solver.type != "SGD" or solver.solver_type != solver.SGD:
            raise DcnError("only an SGD solver is matched")
        given = {field.name: value for field, value in solver.ListFields()}
        schedule = {"max_iter": schedule["max_iter"]} | {
            it: given[it] for it in _SCHEDULE.split() if it in given
        }
    else:
        imported.notes.append("No solver was given, so it trains by the papers' schedule for VOC.")
    imported.prototxts |= {run.TRAIN_NET: net, run.SOLVER: make_solver(schedule, seed=0)}


def _follow_stored_borders(imported: Imported, stored: Message) -> None:
    """An older port's prototxt may have been trained here, and then the weights say so."""
    borders = {layer.name: stored_border(layer) for layer in stored.layer}
    for name in imported.prototxts.keys() - {run.SOLVER}:
        for layer in imported.prototxts[name].layer:
            if layer.type == DEFORMABLE and borders.get(layer.name) is not None:
                layer.deformable_convolution_param.border = borders[layer.name]

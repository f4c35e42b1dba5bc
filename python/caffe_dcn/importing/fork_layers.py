"""Maps the layers of py-faster-rcnn, py-R-FCN, DeepLab v2 and the older ports to ours."""

from collections.abc import Callable, Iterator
from typing import Any

import yaml

from caffe_dcn.importing.rcnn_config import RcnnConfig, load_yaml
from caffe_dcn.runtime import run_files
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.pycaffe import Message, caffe, caffe_pb2
from caffe_dcn.runtime.wiring import DEFORMABLE, producer, runs_in, window_of

_ONLY_REPORTING = "SegAccuracy", "MatWrite", "Silence"

_PIXEL_LABELS = 2

Layers = Iterator[Message]


def convert(net: Message, phase: int | None, config: RcnnConfig, classes: int = 0) -> list[Message]:
    """Our layers for those of a phase, or of both. ProposalTarget needs the number of classes."""
    layers = [it for it in net.layer if phase is None or runs_in(it, phase)]
    conversion = _Conversion(layers, phase, config, classes)
    converted: list[Message] = []
    problems = []
    for layer in layers:
        try:
            converted += conversion.of(layer)
        except DcnError as error:
            problems.append(f"{layer.name}: {error}")
    if problems:
        raise DcnError.listing("nothing here matches these layers", problems)
    return converted


def _plain(layer: Message, **changes: Any) -> Message:
    """Without the forks' fields, and with these in place of its own."""
    ours = caffe_pb2.LayerParameter.FromString(layer.SerializeToString())
    ours.DiscardUnknownFields()
    for name in changes:
        ours.ClearField(name)
    ours.MergeFrom(caffe_pb2.LayerParameter(**changes))
    return ours


def _without_gradient(layer: Message, kind: str, bottom: list[str], **changes: Any) -> Message:
    flags = [False] * len(bottom)
    return _plain(
        layer, type=kind, bottom=bottom, propagate_down=flags, python_param=None, **changes
    )


def _python_settings(layer: Message, *allowed: str) -> dict[str, Any]:
    with explaining("cannot read its param_str", yaml.YAMLError):
        given = load_yaml(layer.python_param.param_str)
    if not isinstance(given, dict) or given.keys() - set(allowed):
        raise DcnError(f"its param_str may set only {', '.join(allowed)}")
    return given


def _anchors(layer: Message) -> dict[str, Any]:
    given = _python_settings(layer, "feat_stride", "scales", "ratios")
    return {name.removesuffix("s"): value for name, value in given.items()}


class _Conversion:
    def __init__(
        self, layers: list[Message], phase: int | None, config: RcnnConfig, classes: int
    ) -> None:
        self._layers, self._training, self._classes = layers, phase == caffe.TRAIN, classes
        self._config = config
        self._gone: set[str] = set()  # blobs that our layers do not make

    def of(self, layer: Message) -> Layers:
        kind = layer.python_param.layer if layer.type == "Python" else layer.type
        special: dict[str, Callable[[Message], Layers]] = {
            "AnchorTargetLayer": self._anchor_target,
            "BoxAnnotatorOHEM": self._hard_examples,
            DEFORMABLE: self._deformable,
            "Dropout": self._dropout,
            "ImageSegData": self._mask_data,
            "ModulatedDeformableConvolution": self._modulated,
            "ProposalLayer": self._proposal,
            "ProposalTargetLayer": self._proposal_target,
            "RoIDataLayer": self._box_data,
            "SmoothL1Loss": self._box_loss,
            "SmoothL1LossOHEM": self._box_loss,
        }
        if kind in _ONLY_REPORTING:
            return
        ranks_regions = kind.endswith("LossOHEM") and not any(layer.loss_weight or [1])
        if ranks_regions or (layer.bottom and self._gone.issuperset(layer.bottom)):
            self._gone.update(layer.top)
        elif kind in special:
            with explaining("its settings do not fit", IndexError, TypeError, ValueError):
                yield from special[kind](layer)
        elif layer.type == "Python" or kind not in caffe.layer_type_list():
            raise DcnError(f"there is no layer of type {kind}")
        elif (
            any(layer.batch_norm_param.update_global_stats) or layer.loss_param.pre_fixed_normalizer
        ):
            raise DcnError("update_global_stats and PRE_FIXED have no counterpart in this layer")
        elif kind == "SoftmaxWithLoss":
            yield _plain(layer, propagate_down=[True, False])
        else:
            yield _plain(layer)

    def _deformable(self, layer: Message) -> Layers:
        ours = _plain(layer)
        settings = ours.deformable_convolution_param
        if not settings.HasField("border"):
            settings.border = settings.ORIGINAL_2017
        self._count_offset_groups(ours)
        yield ours

    def _modulated(self, layer: Message) -> Layers:
        ours = _plain(layer, type=DEFORMABLE)
        settings = ours.deformable_convolution_param
        settings.ParseFromString(
            layer.modulated_deformable_convolution_param[0].SerializeToString()
        )
        settings.deformable_group = (
            settings.deformable_group if settings.HasField("deformable_group") else 1
        )
        settings.border = settings.ZERO_PAD
        yield ours

    def _count_offset_groups(self, layer: Message) -> None:
        """The ports differ in the default, so the offsets' number has to tell."""
        settings = layer.deformable_convolution_param
        outputs = producer(self._layers, layer.bottom[1]).convolution_param.num_output
        if outputs and not settings.HasField("deformable_group"):
            down, across = window_of(settings).kernel
            settings.deformable_group = outputs // max(2 * down * across, 1)

    def _dropout(self, layer: Message) -> Layers:
        yield _plain(layer)
        if not all(layer.dropout_param.scale_train):  # then theirs is ours times the share kept
            kept = {"scale": 1 - layer.dropout_param.dropout_ratio}
            name = f"{layer.name}_scale"
            yield _plain(
                layer,
                name=name,
                type="Power",
                bottom=layer.top,
                dropout_param=None,
                power_param=kept,
            )

    def _box_data(self, layer: Message) -> Layers:
        if len(layer.top) != 3:
            raise DcnError("only end-to-end training is matched, with data, im_info and gt_boxes")
        settings = {
            "source": run_files.lmdb_name("train"),
            "mean_value": self._config["PIXEL_MEANS"],
            "short_side": self._config["TRAIN.SCALES"][0],
            "max_long_side": self._config["TRAIN.MAX_SIZE"],
            "mirror": self._config["TRAIN.USE_FLIPPED"],
        }
        yield _without_gradient(layer, "ImageSampleData", [], image_sample_data_param=settings)

    def _mask_data(self, layer: Message) -> Layers:
        given = layer.transform_param
        images = layer.image_data_param
        if not images.is_color or given.force_gray or images.new_height or images.new_width:
            raise DcnError("grey input, new_height and new_width have no counterpart")
        if any(it != _PIXEL_LABELS for it in images.label_type) and self._training:
            raise DcnError("only label_type: PIXEL has a counterpart")
        settings = {
            "source": run_files.lmdb_name("train"),
            "batch_size": layer.image_data_param.batch_size,
            "crop_height": (given.crop_height or [given.crop_size])[0],
            "crop_width": (given.crop_width or [given.crop_size])[0],
            "scale_factors": given.scale_factors,
            "mirror": given.mirror,
        }
        self._gone.update(layer.top[2:])
        replaced = {"transform_param": None, "image_data_param": None, "top": layer.top[:2]}
        yield _without_gradient(
            layer, "ImageSampleData", [], image_sample_data_param=settings, **replaced
        )

    def _proposal(self, layer: Message) -> Layers:
        phase = "TRAIN" if self._training else "TEST"
        settings = _anchors(layer) | {
            "py_faster_rcnn": True,
            "pre_nms_topn": self._config[f"{phase}.RPN_PRE_NMS_TOP_N"],
            "post_nms_topn": self._config[f"{phase}.RPN_POST_NMS_TOP_N"],
            "nms_thresh": self._config[f"{phase}.RPN_NMS_THRESH"],
            "min_size": self._config[f"{phase}.RPN_MIN_SIZE"],
        }
        yield _without_gradient(layer, "Proposal", layer.bottom, proposal_param=settings)

    def _anchor_target(self, layer: Message) -> Layers:
        settings = _anchors(layer) | {
            "batch_size": self._config["TRAIN.RPN_BATCHSIZE"],
            "fg_fraction": self._config["TRAIN.RPN_FG_FRACTION"],
            "fg_thresh": self._config["TRAIN.RPN_POSITIVE_OVERLAP"],
            "bg_thresh": self._config["TRAIN.RPN_NEGATIVE_OVERLAP"],
        }
        yield _without_gradient(
            layer, "AnchorTarget", layer.bottom[:3], anchor_target_param=settings
        )

    def _proposal_target(self, layer: Message) -> Layers:
        regressed = _python_settings(layer, "num_classes").get("num_classes")
        settings = {
            "num_classes": self._classes,
            "class_agnostic": regressed != self._classes,
            "batch_size": max(self._config["TRAIN.BATCH_SIZE"], 0),
            "fg_thresh": self._config["TRAIN.FG_THRESH"],
            "bg_thresh_lo": self._config["TRAIN.BG_THRESH_LO"],
            "std": self._config["TRAIN.BBOX_NORMALIZE_STDS"],
        }
        if settings["batch_size"]:
            settings["fg_fraction"] = self._config["TRAIN.FG_FRACTION"]
        self._gone.update(layer.top[4:])  # the outside weights, which equal the inside ones
        yield _without_gradient(
            layer, "ProposalTarget", layer.bottom, top=layer.top[:4], proposal_target_param=settings
        )

    def _hard_examples(self, layer: Message) -> Layers:
        """Ours works out each region's loss itself."""
        if len(layer.bottom) == 5:
            yield _plain(layer)
            return
        terms = [
            producer(self._layers, it) for it in producer(self._layers, layer.bottom[1]).bottom
        ]
        by_type = {it.type: it.bottom for it in terms}
        if by_type.keys() != {"SoftmaxWithLossOHEM", "SmoothL1LossOHEM"}:
            raise DcnError("it must rank by the sum of the class loss and the box loss")
        scores, labels = by_type["SoftmaxWithLossOHEM"]
        deltas, targets, weights = by_type["SmoothL1LossOHEM"]
        yield _without_gradient(layer, layer.type, [scores, deltas, labels, targets, weights])

    def _box_loss(self, layer: Message) -> Layers:
        bottoms = [it for it in layer.bottom if it not in self._gone]
        if layer.loss_param.HasField("normalization") and not layer.loss_param.pre_fixed_normalizer:
            raise DcnError("of its normalizations, only PRE_FIXED has a counterpart")
        flags = [True] + [False] * (len(bottoms) - 1)
        ours = _plain(
            layer, type="SmoothL1Loss", bottom=bottoms, propagate_down=flags, loss_param=None
        )
        for normalizer in layer.loss_param.pre_fixed_normalizer:
            ours.smooth_l1_loss_param.normalizer = normalizer
        yield ours

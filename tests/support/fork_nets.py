"""Tiny networks, written as py-faster-rcnn, py-R-FCN, DeepLab v2 and the older ports write them."""

import numpy as np

from caffe_dcn.runtime.pycaffe import caffe_pb2

FILLER = "weight_filler { type: 'msra' }"


def layer(name, kind, bottoms, tops=None, settings=""):
    wiring = [f"bottom: '{it}'" for it in bottoms.split()]
    wiring += [f"top: '{it}'" for it in (name if tops is None else tops).split()]
    return f"layer {{ name: '{name}' type: '{kind}' {' '.join(wiring)} {settings} }}\n"


def conv(name, bottom, outputs, window="kernel_size: 1"):
    settings = f"convolution_param {{ num_output: {outputs} {window} {FILLER} }}"
    return layer(name, "Convolution", bottom, None, settings)


def dense(name, bottom, outputs):
    settings = f"inner_product_param {{ num_output: {outputs} {FILLER} }}"
    return layer(name, "InnerProduct", bottom, None, settings)


def python(name, kind, bottoms, tops, text):
    settings = f"python_param {{ module: 'rpn.layers' layer: '{kind}' param_str: \"{text}\" }}"
    return layer(name, "Python", bottoms, tops, settings)


def reshape(name, bottom, channels):
    shape = f"reshape_param {{ shape {{ dim: [0, {channels}, -1, 0] }} }}"
    return layer(name, "Reshape", bottom, None, shape)


def trunk(stride):
    """Its input is scaled down first, so that random weights give moderate scores."""
    return (
        layer("small", "Power", "data", None, "power_param { scale: 0.01 }")
        + conv(
            "conv1", "small", 8, f"kernel_size: {stride + 1} stride: {stride} pad: {stride // 2}"
        )
        + layer("relu1", "ReLU", "conv1", "conv1")
    )


def deformable(modulated=False):
    window = "kernel_size: 3 pad: 1"
    text = conv("offset", "conv1", 36, window)
    if not modulated:
        settings = f"deformable_convolution_param {{ num_output: 8 {window} {FILLER} }}"
        return text + layer("conv2", "DeformableConvolution", "conv1 offset", None, settings)
    settings = f"num_output: 8 {window} deformable_group: 2 {FILLER}"
    return (
        text
        + conv("mask", "conv1", 18, window)
        + layer("gate", "Sigmoid", "mask", "mask")
        + layer(
            "conv2",
            "ModulatedDeformableConvolution",
            "conv1 offset mask",
            None,
            f"modulated_deformable_convolution_param {{ {settings} }}",
        )
    )


def old_port(modulated=False):
    inputs = "input: 'data' input_shape { dim: [1, 3, 24, 28] }\n"
    return inputs + trunk(4) + deformable(modulated)


def _rpn(training, regressed):
    anchors = "'feat_stride': 16 \\n'scales': !!python/tuple [1, 2]"
    text = (
        python("input-data", "RoIDataLayer", "", "data im_info gt_boxes", "'num_classes': 3")
        if training
        else "input: 'data' input_shape { dim: [1, 3, 224, 224] }\n"
        "input: 'im_info' input_shape { dim: [1, 3] }\n"
    )
    text += trunk(16) + deformable() + conv("rpn_cls_score", "conv2", 12)
    text += conv("rpn_bbox_pred", "conv2", 24) + reshape("rpn_pairs", "rpn_cls_score", 2)
    text += layer("rpn_prob", "Softmax", "rpn_pairs") + reshape("rpn_planes", "rpn_prob", 12)
    rois = "rpn_rois" if training else "rois"
    text += python("proposal", "ProposalLayer", "rpn_planes rpn_bbox_pred im_info", rois, anchors)
    if not training:
        return text
    targets, taken = "rpn_targets rpn_in rpn_out", "rpn_cls_score gt_boxes im_info data"
    ignoring = "loss_param { ignore_label: -1 normalize: true }"
    sampled = "rois labels targets inside outside"
    return (
        text
        + python("rpn-data", "AnchorTargetLayer", taken, f"rpn_labels {targets}", anchors)
        + layer("rpn_loss_cls", "SoftmaxWithLoss", "rpn_pairs rpn_labels", None, ignoring)
        + layer("rpn_loss_bbox", "SmoothL1Loss", f"rpn_bbox_pred {targets}", None, "loss_weight: 1")
        + python(
            "roi-data",
            "ProposalTargetLayer",
            "rpn_rois gt_boxes",
            sampled,
            f"'num_classes': {regressed}",
        )
    )


def faster_rcnn(training):
    pooling = "roi_pooling_param { pooled_w: 2 pooled_h: 2 spatial_scale: 0.0625 }"
    text = _rpn(training, 3) + layer("pool5", "ROIPooling", "conv2 rois", None, pooling)
    text += dense("cls_score", "pool5", 3) + dense("bbox_pred", "pool5", 12)
    if not training:
        return text + layer("cls_prob", "Softmax", "cls_score")
    return (
        text
        + layer("loss_cls", "SoftmaxWithLoss", "cls_score labels")
        + layer(
            "loss_bbox", "SmoothL1Loss", "bbox_pred targets inside outside", None, "loss_weight: 1"
        )
    )


def rfcn(training):
    """It trains on hard examples."""
    text = _rpn(training, 2)
    for name, outputs in (("cls", 3), ("bbox", 8)):
        grid = (
            f"psroi_pooling_param {{ spatial_scale: 0.0625 output_dim: {outputs} group_size: 2 }}"
        )
        vote = "pooling_param { pool: AVE kernel_size: 2 stride: 2 }"
        text += conv(f"rfcn_{name}", "conv2", 4 * outputs)
        text += layer(f"{name}_bins", "PSROIPooling", f"rfcn_{name} rois", None, grid)
        text += layer(f"vote_{name}", "Pooling", f"{name}_bins", f"{name}_score", vote)
    if not training:
        flat = "reshape_param { shape { dim: [-1, %d] } }"
        return (
            text
            + layer("softmax", "Softmax", "cls_score", "cls_prob_pre")
            + layer("cls_rows", "Reshape", "cls_prob_pre", "cls_prob", flat % 3)
            + layer("bbox_rows", "Reshape", "bbox_score", "bbox_pred", flat % 8)
        )
    mining = "box_annotator_ohem_param { roi_per_img: 16 ignore_label: -1 }"
    fixed = "loss_weight: 1 loss_param { normalization: PRE_FIXED pre_fixed_normalizer: 16 }"
    return (
        text
        + layer(
            "per_cls",
            "SoftmaxWithLossOHEM",
            "cls_score labels",
            "t1 t2 per_cls",
            "loss_weight: [0, 0, 0]",
        )
        + layer(
            "per_bbox",
            "SmoothL1LossOHEM",
            "bbox_score targets inside",
            "t3 per_bbox",
            "loss_weight: [0, 0]",
        )
        + layer("per_roi", "Eltwise", "per_cls per_bbox")
        + layer(
            "mine", "BoxAnnotatorOHEM", "rois per_roi labels inside", "hard hard_inside", mining
        )
        + layer("silence", "Silence", "outside t1 t2 t3", "")
        + layer(
            "loss", "SoftmaxWithLoss", "cls_score hard", None, "loss_param { ignore_label: -1 }"
        )
        + layer("loss_bbox", "SmoothL1LossOHEM", "bbox_score targets hard_inside", None, fixed)
    )


def deeplab(training):
    data = (
        f"transform_param {{ crop_size: 41 mean_value: [104, 117, 123] mirror: {training} "
        "scale_factors: [0.75, 1] } "
        "image_data_param { source: 'list.txt' batch_size: 1 label_type: PIXEL }"
    )
    text = layer("data", "ImageSegData", "", "data label data_dim", data) + trunk(8) + deformable()
    text += conv("fc8", "conv2", 3) + layer("silence", "Silence", "data_dim", "")
    if not training:
        return (
            text
            + layer("enlarge", "Interp", "fc8", "fc8_interp", "interp_param { zoom_factor: 8 }")
            + layer("save", "MatWrite", "fc8_interp", "", "mat_write_param { prefix: 'x' }")
        )
    return (
        text
        + layer("shrunk", "Interp", "label", None, "interp_param { shrink_factor: 8 }")
        + layer("loss", "SoftmaxWithLoss", "fc8 shrunk", "", "loss_param { ignore_label: 255 }")
        + layer(
            "accuracy",
            "SegAccuracy",
            "fc8 shrunk",
            None,
            "seg_accuracy_param { ignore_label: 255 }",
        )
    )


SOLVER = "train_net: 'x' base_lr: 0.001 lr_policy: 'step' gamma: 0.1 stepsize: 3 max_iter: 4"


def random_weights(net):
    random = np.random.default_rng(0)
    return {
        name: [random.normal(0, 0.1, it.data.shape).astype(np.float32) for it in blobs]
        for name, blobs in net.params.items()
    }


def write_fork_caffemodel(weights, path):
    """Its layers name no border rule, and have a field that is not what we mean by its number."""
    model = caffe_pb2.NetParameter()
    for name, arrays in weights.items():
        kind = "DeformableConvolution" if name == "conv2" else "Convolution"
        blobs = [{"shape": {"dim": it.shape}, "data": it.ravel().tolist()} for it in arrays]
        model.layer.add(name=name, type=kind, blobs=blobs)
    clashing = b"\xa2\x06\x06" + b"\x8a\x09\x03\xff\xff\xff"  # a layer, with field 145 in it
    path.write_bytes(model.SerializeToString() + clashing)
    return path

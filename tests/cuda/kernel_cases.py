"""Calls of every CUDA kernel: seeded ones with awkward sizes and values, and the golden ones."""

import numpy as np
from kernel_library import (
    AVERAGE,
    DEFORMABLE,
    MAX,
    Call,
    convolution_settings,
    pooling_settings,
    proposal_settings,
)

WILD = [np.nan, np.inf, -np.inf, 1e30, -1e30, 2**31, -(2**31)]
OPERANDS = "data", "offset", "mask", "weight", "bias"


def _spoil(random, values, share=0.1):
    wild = random.random(values.shape) < share
    values[wild] = random.choice(WILD, wild.sum())


def _with_gradients(kernel, settings, inputs, wanted=OPERANDS):
    gradients = {f"{name}_diff": inputs[name].shape for name in wanted if name in inputs}
    return Call(kernel, settings, inputs, {"top": inputs["top_diff"].shape} | gradients)


def convolution(random, data=None):
    group, deformable_group = random.integers(1, 4, 2)
    kernel, stride, dilation = random.integers(1, [[4], [3], [3]], (3, 2))
    pad, span = random.integers(0, 3, 2), dilation * (kernel - 1) + 1
    if data is None:
        # Channels of a field that do and do not make whole packs, from one lane's to a warp's.
        channels = np.lcm(group, deformable_group) * random.choice([1, 3, 4, 8, 20, 35, 132])
        data = (
            random.integers(1, 4),
            channels,
            *np.maximum(span - 2 * pad, 1) + random.integers(7, size=2),
        )
    else:
        group, deformable_group, kernel, span = 1, 4, (3, 3), 2 * dilation + 1
    size = (np.add(data[2:], 2 * pad) - span) // stride + 1
    outputs, fields = group * random.integers(1, 40 // group), deformable_group * np.prod(kernel)
    inputs = {
        "data": random.normal(size=data),
        # Quarters: many samples fall on whole pixels and on the border's very edge.
        "offset": np.round(random.normal(0, 6, (data[0], 2 * fields, *size))) / 4,
        "mask": random.uniform(-1, 2, (data[0], fields, *size)),
        "weight": random.normal(size=(outputs, data[1] // group, *kernel)),
        "bias": random.normal(size=outputs),
        "top_diff": random.normal(size=(data[0], outputs, *size)),
    }
    _spoil(random, inputs["offset"], 0.02)
    for name in ("mask", "bias"):
        if random.random() < 0.3:
            del inputs[name]
    window = kernel, stride, pad, dilation, group, deformable_group, random.integers(2)
    wanted = [name for name in OPERANDS if random.random() < 0.7]
    return _with_gradients(
        "convolution", convolution_settings(data, outputs, *window), inputs, wanted
    )


def pooling(random):
    kind = random.choice([MAX, AVERAGE, DEFORMABLE, DEFORMABLE])
    classes, group, height, width, part, samples = random.integers(1, 5, 6)
    group = 1 if kind == MAX else group
    bins = {MAX: (height, width), AVERAGE: (group, group), DEFORMABLE: (width, width)}[kind]
    outputs, rois, size = (
        classes * random.integers(1, 7),
        random.integers(1, 40),
        random.integers(1, 20, 2),
    )
    corners = np.sort(random.uniform(-1, 5, (rois, 2, 2)), axis=1) * size[::-1]
    corners[0] = corners[0, ::-1]
    _spoil(random, corners, 0.03)
    inputs = {
        "data": random.normal(size=(2, outputs * group**2, *size)).round(1),  # with ties
        "rois": np.column_stack([random.integers(2, size=rois), corners.reshape(-1, 4)]),
        "top_diff": random.normal(size=(rois, outputs, *bins)).round(1),  # with zeros
    }
    if kind == DEFORMABLE and random.random() < 0.8:
        inputs["offset"] = random.normal(size=(rois, 2 * classes, part, part))
        _spoil(random, inputs["offset"], 0.03)
    settings = pooling_settings(kind, inputs, 0.25, group, samples, 0.1)
    wanted = [name for name in OPERANDS if random.random() < 0.8]
    return _with_gradients("pooling", settings, inputs, wanted)


def interpolation(random):
    before, after = random.integers(3, size=2)
    kept, output = random.choice([1, 2, 5, 9, 33, 40], (2, 2))
    size = before + kept + after
    inputs = {"data": random.normal(size=(3, *size)), "top_diff": random.normal(size=(3, *output))}
    y, x = zip(size, (before, before), kept, output, strict=True)
    return _with_gradients("interpolation", [3, *y, *x], inputs)


def smooth_l1(random):
    count = random.choice([1, 255, 257, 10_000])
    names = ["prediction", "target", "inside", "outside"][: random.integers(2, 5)]
    inputs = {name: random.uniform(0, 2, count) for name in names}
    settings = [random.choice([1, 9]), count, 7, -0.3]  # sigma^2, the normalizer, the scale
    return Call("smooth_l1", settings, inputs, {"loss": 1, "diff": count})


def proposals(random):
    classes, size = random.integers(2, 4), random.integers(1, 24, 2)
    probs = random.random((1, 6 * classes, *size)).round(2)  # with ties
    deltas = random.normal(0, 0.3, (1, 24, *size))
    _spoil(random, deltas, 0.01)
    probs[:, -1][random.random((1, *size)) < 0.1] = np.nan
    before, after = random.choice([700, 1024, 1025, 6000]), random.choice([1, 300, 6000])
    rules = (
        random.choice([0, 16, 16, 900]),
        before,
        after,
        random.choice([0.3, 0.7]),
        random.integers(2),
    )
    im_info = *16 * size - random.integers(16, size=2), 1.5
    settings = proposal_settings(rules, probs, im_info, 16, (0.5, 1, 2), (2, 4))
    rows = min(after, 6 * size.prod())
    tops = [("rois", (rows, 5)), ("scores", rows), ("by_class", (rows, classes))]
    inputs = {"probs": probs, "deltas": deltas}
    return Call("proposals", settings, inputs, dict(tops[: random.integers(1, 4)]))


def seeded(count):
    for make in (convolution, pooling, interpolation, smooth_l1, proposals):
        for seed in range(count if make in (convolution, pooling) else count // 3):
            call = make(np.random.default_rng(seed))
            call.name = f"{call.kernel} {seed}"
            yield call


def golden(folder):
    for pattern, make in (
        ("conv_*", _golden_convolution),
        ("*roi_*", _golden_pooling),
        ("proposal_*", _golden_proposals),
    ):
        for file in sorted(folder.glob(f"{pattern}.npz")):
            case = dict(np.load(file))
            call = make(file.name, case)
            # At exactly -1 we follow DCNv2, from which torchvision departs.
            call.expected = {name: case.get(f"{name}_dcnv2", case[name]) for name in call.outputs}
            for name in call.expected.keys() & {"weight_diff", "bias_diff"}:
                call.expected[name] = call.expected[name] + 1
            call.name = file.name
            yield call


def _inputs(case):
    return {name: case[name] for name in (*OPERANDS, "rois", "top_diff") if name in case}


def _golden_convolution(name, case):
    window = ["num_output", "kernel_size", "stride", "pad", "dilation", "group", "deformable_group"]
    settings = convolution_settings(case["data"].shape, *map(case.get, window), "2017" in name)
    return _with_gradients("convolution", settings, _inputs(case))


def _golden_pooling(name, case):
    kind = DEFORMABLE if "deform" in name else AVERAGE if "psroi" in name else MAX
    names = case.keys() & {"spatial_scale", "group_size", "sample_per_part", "trans_std"}
    settings = pooling_settings(kind, case, **{name: case[name] for name in names})
    return _with_gradients("pooling", settings, _inputs(case))


def _golden_proposals(_name, case):
    rules = [case[it] for it in ("min_size", "pre_nms_top_n", "post_nms_top_n", "nms_thresh")]
    anchors = case["feat_stride"], case["ratios"], case["scales"]
    settings = proposal_settings([*rules, False], case["probs"], case["im_info"][0], *anchors)
    inputs = {name: case[name] for name in ("probs", "deltas")}
    return Call("proposals", settings, inputs, {"rois": (rules[2], 5), "scores": (rules[2], 1)})

"""Random networks of the layers that the engine fuses, wired in every way that Caffe allows."""

from hypothesis import strategies as st

_SETTINGS = {
    "Convolution": [
        "convolution_param { num_output: 4 kernel_size: 3 pad: 1 }",
        "convolution_param { num_output: 4 kernel_size: 1 bias_term: false } param { lr_mult: 0 }",
        'convolution_param { num_output: 4 kernel_size: 1 } param { name: "shared" }',
    ],
    "BatchNorm": [
        f"batch_norm_param {{ use_global_stats: {it} }} " + "param { lr_mult: 0 } " * 3
        for it in (True, True, False)
    ],
    "Scale": [
        "scale_param { bias_term: true } param { lr_mult: 0 } param { lr_mult: 0 }",
        "param { lr_mult: 0 }",
        "scale_param { bias_term: true }",
    ],
    "Eltwise": ["", "", "eltwise_param { coeff: [1, -2] }"],
    "ReLU": ["", "", "relu_param { negative_slope: 0.1 }"],
    "Pooling": [
        "pooling_param { pool: AVE kernel_size: 3 pad: 1 }",
        "pooling_param { pool: MAX kernel_size: 3 pad: 1 }",
    ],
    "Reshape": ["reshape_param { shape { dim: [0, 0, 0, -1] } }"],
}
_IN_PLACE = ("BatchNorm", "Scale", "ReLU")


@st.composite
def graphs(draw):
    """Runs of layers in a residual block's order, some left out, each from any earlier blob."""
    text = 'layer { name: "data" type: "Input" top: "data" '
    text += "input_param { shape { dim: [2, 4, 7, 8] } } }\n"
    text += f"force_backward: {draw(st.sampled_from([False, False, True]))}\n"
    blobs, count = ["data"], 0
    for _ in range(draw(st.integers(1, 4))):
        current, fresh = draw(st.sampled_from(blobs[::-1])), False
        for kind, choices in _SETTINGS.items():
            if draw(st.integers(0, 9)) > (1 if kind in ("Pooling", "Reshape") else 6):
                continue
            count += 1
            name, bottoms = f"layer{count}", [current]
            if kind == "Eltwise":
                bottoms.insert(draw(st.integers(0, 1)), draw(st.sampled_from(blobs)))
            top = current if kind in _IN_PLACE and fresh and draw(st.integers(0, 3)) < 3 else name
            settings = draw(st.sampled_from(choices))
            wiring = " ".join(f'bottom: "{it}"' for it in bottoms) + f' top: "{top}"'
            text += f'layer {{ name: "{name}" type: "{kind}" {wiring} {settings} }}\n'
            blobs += [top] if top != current else []
            current, fresh = top, True
    # Flatten and Reshape share their bottom's memory, so this changes what earlier layers read.
    for number in range(draw(st.integers(0, 2))):
        alias, source = f"alias{number}", draw(st.sampled_from(blobs))
        kind = draw(st.sampled_from(['"Flatten"', f'"Reshape" {_SETTINGS["Reshape"][0]}']))
        text += f'layer {{ name: "{alias}" type: {kind} bottom: "{source}" top: "{alias}" }}\n'
        text += f'layer {{ name: "{alias}_relu" type: "ReLU" bottom: "{alias}" top: "{alias}" }}\n'
    # Under a plain sum, every value would have the same gradient.
    text += f'layer {{ name: "bend" type: "Sigmoid" bottom: "{blobs[-1]}" top: "bend" }}\n'
    return (
        text + 'layer { name: "loss" type: "Reduction" bottom: "bend" top: "loss" loss_weight: 1 }'
    )

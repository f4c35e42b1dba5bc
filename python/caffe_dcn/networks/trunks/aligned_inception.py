"""Aligned-Inception-ResNet. Every layer is padded, so features stay centred on their pixels."""

from dataclasses import dataclass
from typing import Any

from caffe_dcn.networks.blocks import (
    FROZEN,
    NetSpec,
    Top,
    add,
    batch_norm,
    layers,
    max_pooling,
    relu,
)
from caffe_dcn.networks.trunks.trunk import Trunk

_BLOCKS = {2: 3, 3: 4, 4: 23, 5: 3}


@dataclass(frozen=True)
class AlignedInception(Trunk):
    from_scratch: bool = False  # draw the weights at random, and let BatchNorm learn

    def add_to(self, net: NetSpec, data: Top, stages: int = 5) -> dict[int, Top]:
        top = self._layer(net, 1, "conv1", data, 64, kernel=7, stride=2)
        top = relu(net, "conv1_relu", self._norm(net, "_conv1", top))
        outputs = {1: max_pooling(net, "pool1", top, stride=2, pad=1, round_down=True)}
        for stage in range(2, stages + 1):
            top = outputs[stage - 1]
            for position in range(1, _BLOCKS[stage] + 1):
                top = self._block(net, stage, position, top)
            outputs[stage] = top
        return outputs

    def _spatial_layers(self) -> list[str]:
        return [f"air{s}_{n + 1}_branch1b" for s in (3, 4, 5) for n in range(_BLOCKS[s])]

    def _block(self, net: NetSpec, stage: int, position: int, bottom: Top) -> Top:
        block, width = f"{stage}_{position}", 16 << stage
        stride, dilation = self._stride_and_dilation(stage)
        stride = stride if position == 1 else 1

        def conv(part: str, top: Top, outputs: int, kernel: int = 1, stride: int = 1) -> Top:
            spacing = dilation if kernel > 1 else 1
            return self._layer(
                net, stage, f"air{block}_{part}", top, outputs, kernel, stride, spacing
            )

        def norm(part: str, top: Top) -> Top:
            return self._norm(net, f"{block}_{part}", top)

        def activate(part: str, top: Top) -> Top:
            return relu(net, f"air{block}_{part}_relu", norm(part, top))

        skip = bottom
        if position == 1:
            skip = norm("shortcut", conv("shortcut", bottom, 4 * width, stride=stride))
        wide = activate("branch1a", conv("branch1a", bottom, width))
        wide = conv("branch1b", wide, width, 3, stride)
        deep = activate("branch2a", conv("branch2a", bottom, width // 2))
        deep = activate("branch2b", conv("branch2b", deep, width // 2, 3, stride))
        deep = conv("branch2c", deep, width // 2, 3)
        both = activate("concat", add(net, f"air{block}_concat", layers.Concat(wide, deep)))
        merged = norm("merge", conv("merge", both, 4 * width))
        return relu(net, f"air{block}_relu", add(net, f"air{block}", layers.Eltwise(skip, merged)))

    def _layer(
        self,
        net: NetSpec,
        stage: int,
        name: str,
        bottom: Top,
        outputs: int,
        kernel: int,
        stride: int,
        dilation: int = 1,
    ) -> Top:
        settings: dict[str, Any] = {"weight_filler": {"type": "msra"}} if self.from_scratch else {}
        if kernel > 1:
            settings |= {"pad": dilation * (kernel // 2), "dilation": dilation}
        return self._convolution(
            net,
            name,
            bottom,
            num_output=outputs,
            kernel_size=kernel,
            stride=stride,
            bias_term=False,
            param=[FROZEN] if self.frozen_stem and stage <= 2 else [],
            **settings,
        )

    def _norm(self, net: NetSpec, suffix: str, bottom: Top) -> Top:
        # Blocks that start as the identity let so deep a network take the full rate at once.
        silent = self.from_scratch and suffix.endswith("merge")
        start = {"filler": {"type": "constant", "value": 0}} if silent else {}
        return batch_norm(net, suffix, bottom, not self.from_scratch, **start)

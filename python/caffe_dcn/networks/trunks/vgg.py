"""VGG-16 as DeepLab uses it: padded 3x3 pooling, and dilation in place of the last strides."""

from dataclasses import dataclass

from caffe_dcn.networks.blocks import FROZEN, NetSpec, Top, max_pooling, relu, weight_and_bias
from caffe_dcn.networks.trunks.trunk import Trunk

# The layers and the width of each stage.
STAGES = {1: (2, 64), 2: (2, 128), 3: (3, 256), 4: (3, 512), 5: (3, 512)}


@dataclass(frozen=True)
class Vgg16(Trunk):
    def add_to(self, net: NetSpec, data: Top, stages: int = 5) -> dict[int, Top]:
        outputs = {0: data}
        for stage in range(1, stages + 1):
            top, (count, width) = outputs[stage - 1], STAGES[stage]
            dilation = (self.dilation or 16 // self.output_stride) if stage == 5 else 1
            for number in range(1, count + 1):
                top = self._convolution(
                    net,
                    f"conv{stage}_{number}",
                    top,
                    num_output=width,
                    kernel_size=3,
                    pad=dilation,
                    dilation=dilation,
                    param=[FROZEN] * 2 if self.frozen_stem and stage <= 2 else weight_and_bias(),
                )
                top = relu(net, f"relu{stage}_{number}", top)
            stride = 2 if 2**stage <= self.output_stride else 1
            outputs[stage] = max_pooling(net, f"pool{stage}", top, stride=stride, pad=1)
        return outputs

    def _spatial_layers(self) -> list[str]:
        return [f"conv{stage}_{number}" for stage in (3, 4, 5) for number in (1, 2, 3)]

"""What the user chooses when making a run, and the defaults."""

from dataclasses import dataclass, fields
from pathlib import Path

from caffe_dcn.runtime.errors import DcnError

SEGMENTERS = ("deeplab", "deeplab-v2")
DETECTORS = ("rpn", "faster-rcnn", "rfcn")
MODELS = SEGMENTERS + DETECTORS
RESNETS = ("resnet18", "resnet50", "resnet101")
ALIGNED_INCEPTION, VGG = "aligned-inception-resnet", "vgg16"
BACKBONES = (*RESNETS, ALIGNED_INCEPTION, VGG)
ATROUS_RATES = {"aspp-l": (6, 12, 18, 24), "aspp-s": (2, 4, 8, 12), "largefov": (12,)}
SCHEDULES = ("voc", "cityscapes", "coco")

_ONLY_FOR = {
    "ignore_label": SEGMENTERS,
    "head": ("deeplab-v2",),
    "multi_scale": ("deeplab-v2",),
    "anchor_sizes": DETECTORS,
    "class_agnostic": ("rpn",),
    "proposals": ("faster-rcnn", "rfcn"),
    "plain_pooling": ("faster-rcnn", "rfcn"),
}


@dataclass(frozen=True)
class NewOptions:
    """None means that the value follows from the data, the model or the backbone."""

    model: str
    ignore_label: int = 255
    train_split: str = "train"
    short_side: int | None = None
    backbone: str = "resnet50"
    weights: str | None = None
    dilation: int | None = None
    plain: bool = False
    deformable_layers: int = 3
    deformable_group: int | None = None
    plain_pooling: bool = False
    head: str = "aspp-l"
    multi_scale: bool = False
    anchor_sizes: list[int] | None = None
    class_agnostic: bool = False
    proposals: Path | None = None
    paper: str | None = None
    iterations: int | None = None
    mirror: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            models = _ONLY_FOR.get(field.name, MODELS)
            if self.model not in models and getattr(self, field.name) != field.default:
                flag = field.name.replace("_", "-")
                raise DcnError(f"--{flag} is for {', '.join(models)}, not for {self.model}")
        if self.backbone == VGG and self.model != "deeplab-v2":
            raise DcnError(f"{VGG} is a trunk for deeplab-v2 only")

    @property
    def detects(self) -> bool:
        return self.model in DETECTORS

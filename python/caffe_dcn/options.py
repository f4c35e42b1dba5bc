"""What the user chooses when making a run, and the defaults."""

from dataclasses import dataclass
from pathlib import Path

MODELS = ("deeplab",)
BACKBONES = ("resnet18", "resnet50", "resnet101")


@dataclass(frozen=True)
class NewOptions:
    """None means that the value follows from the data or the backbone."""

    model: str
    data: Path
    ignore_label: int = 255
    train_split: str = "train"
    short_side: int | None = None
    backbone: str = "resnet50"
    weights: str | None = None
    dilation: int = 2
    deformable_layers: int = 3
    iterations: int | None = None
    mirror: bool = True
    seed: int = 0

"""What the user chooses when making a run, and the defaults."""

from dataclasses import dataclass, fields
from pathlib import Path

from caffe_dcn.recipes.models import MODELS, ModelKind
from caffe_dcn.runtime.errors import DcnError

SCHEDULES = ("voc", "cityscapes", "coco")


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
            models = [name for name, it in MODELS.items() if field.name in it.options]
            if models and self.model not in models and getattr(self, field.name) != field.default:
                flag = field.name.replace("_", "-")
                raise DcnError(f"--{flag} is for {', '.join(models)}, not for {self.model}")
        if self.backbone not in self.kind.backbones:
            models = [name for name, it in MODELS.items() if self.backbone in it.backbones]
            raise DcnError(f"{self.backbone} is a trunk for {', '.join(models)} only")

    @property
    def kind(self) -> ModelKind:
        return MODELS[self.model]

    @property
    def detects(self) -> bool:
        return self.kind.detects

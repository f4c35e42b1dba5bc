"""What a training split holds, which a recipe is fitted to."""

from dataclasses import dataclass, field

from caffe_dcn.datasets.dataset import Size
from caffe_dcn.datasets.samples import Sample
from caffe_dcn.runtime.images import Levels


@dataclass
class Survey:
    levels: Levels | None = None
    sizes: list[Size] = field(default_factory=list)
    names: dict[Size, str] = field(default_factory=dict)  # of an image of each size
    classes: set[int] = field(default_factory=set)
    objects: list[tuple[Size, float, float]] = field(default_factory=list)  # image, height, width

    def add(self, sample: Sample) -> None:
        self.sizes.append(sample.size)
        self.names[sample.size] = sample.record.name
        self.classes |= sample.labelled.classes
        for it in sample.record.object:
            if not (it.difficult or it.crowd):
                self.objects.append((sample.size, it.y2 - it.y1 + 1, it.x2 - it.x1 + 1))

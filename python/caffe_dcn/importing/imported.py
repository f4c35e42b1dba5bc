"""What each source's files are turned into."""

from dataclasses import dataclass, field

from caffe_dcn.datasets.dataset import IGNORED
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.pycaffe import Message
from caffe_dcn.weights.caffemodel import Weights


@dataclass
class Imported:
    model: str  # one of options.MODELS, or run.OTHER_NETWORK
    preprocessing: Preprocessing
    prototxts: dict[str, Message]  # by their names in a run folder
    weights: Weights = field(default_factory=dict)
    constants: Weights = field(default_factory=dict)  # of layers that we add
    ignore_label: int = IGNORED  # in the user's masks
    notes: list[str] = field(default_factory=list)  # for the user

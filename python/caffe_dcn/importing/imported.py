"""What each source's files are turned into."""

from dataclasses import dataclass, field

from caffe_dcn.preprocessing import Preprocessing
from caffe_dcn.pycaffe import Message
from caffe_dcn.weights.caffemodel import Weights


@dataclass
class Imported:
    model: str  # one of options.MODELS, or run.OTHER_NETWORK
    preprocessing: Preprocessing
    prototxts: dict[str, Message]  # by their names in a run folder
    weights: Weights = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the user

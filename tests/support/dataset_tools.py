"""Reading and changing datasets."""

import json

import numpy as np
from nets import make_net
from PIL import Image

from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.samples import SplitReader
from caffe_dcn.runtime.images import decode
from caffe_dcn.runtime.pycaffe import caffe


def records(root, split="train"):
    return [sample.record for sample in SplitReader(open_boxes(root), split, 255)]


def edit_json(root, change):
    path = root / "train/_annotations.coco.json"
    contents = json.loads(path.read_text())
    change(contents)
    path.write_text(json.dumps(contents), "utf-8-sig")


def read(root, split="train", ignore_label=255):
    return [sample.record for sample in SplitReader(open_masks(root), split, ignore_label)]


def masks(*arguments):
    return [decode(record.mask, "L") for record in read(*arguments)]


def with_palette(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def data_net(source, fields="", phase=caffe.TRAIN):
    layer = f"""layer {{ name: "feed" type: "ImageSampleData" top: "data" top: "label"
                         image_sample_data_param {{ source: "{source}" {fields} }} }}"""
    return make_net(layer, phase)

"""Segments a photo with plain pycaffe: a starting point for your own program.

Usage: python segment_with_pycaffe.py RUN CAFFEMODEL PHOTO MASK.png
"""

import json
import sys
from pathlib import Path

import caffe
import cv2
import numpy as np

run, weights, photo, output = sys.argv[1:]
settings = json.loads(Path(run, "run.json").read_bytes())["preprocessing"]
net = caffe.Net(f"{run}/deploy.prototxt", caffe.TEST, weights=weights)

bgr = cv2.imread(photo)
if bgr is None:
    sys.exit(f"cannot read {photo}")
height, width = bgr.shape[:2]
scale = settings["short_side"] / min(height, width) or 1  # 0 turns either rule off
if settings["max_long_side"]:
    scale = min(scale, settings["max_long_side"] / max(height, width))
size = round(width * scale), round(height * scale)
data = cv2.resize(bgr, size, interpolation=cv2.INTER_LINEAR_EXACT) - np.array(settings["mean_bgr"])

# DeepLab v2 needs sides that are one more than a multiple of `align`.
padded = np.pad(
    data.transpose(2, 0, 1), [(0, 0), *((0, (1 - n) % settings["align"]) for n in size[::-1])]
)
net.blobs["data"].reshape(1, *padded.shape)
net.blobs["data"].data[0] = padded
probabilities = net.forward()["prob"][0, :, : size[1], : size[0]]

at_full_size = [cv2.resize(plane, (width, height)) for plane in probabilities]
cv2.imwrite(output, np.argmax(at_full_size, axis=0).astype(np.uint8))

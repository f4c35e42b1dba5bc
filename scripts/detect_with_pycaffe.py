"""Finds objects with plain pycaffe: a starting point for your own program.

Usage: python detect_with_pycaffe.py RUN CAFFEMODEL PHOTO   (a faster-rcnn or rfcn run)
"""

import json
import sys
from pathlib import Path

import caffe
import cv2
import numpy as np

run, weights, photo = sys.argv[1:]
manifest = json.loads(Path(run, "run.json").read_bytes())
net = caffe.Net(f"{run}/deploy.prototxt", caffe.TEST, weights=weights)

bgr = cv2.imread(photo)
if bgr is None:
    sys.exit(f"cannot read {photo}")
sizes, sides = manifest["preprocessing"], bgr.shape[:2]
scale = min(sizes["short_side"] / min(sides), sizes["max_long_side"] / max(sides))
size = round(sides[1] * scale), round(sides[0] * scale)
data = cv2.resize(bgr, size, interpolation=cv2.INTER_LINEAR_EXACT) - np.array(sizes["mean_bgr"])

net.blobs["data"].reshape(1, 3, *data.shape[:2])
net.blobs["data"].data[0] = data.transpose(2, 0, 1)
net.blobs["im_info"].data[0] = *data.shape[:2], scale
out = net.forward()

for label, name in list(enumerate(manifest["classes"]))[1:]:
    scores = out["cls_prob"][:, label]
    # R-FCN has one box for all objects, after the background's.
    boxes = out["boxes"][:, min(label, out["boxes"].shape[1] - 1)] / scale
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2] + 1])
    for kept in cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0.5, 0.3):
        print(name, f"{scores[kept]:.2f}", [round(x) for x in boxes[kept].tolist()], sep="\t")

"""pydensecrf with the defaults of caffe_dcn.dense_crf, served to dense_crf.py as served.py says."""

import sys
from pathlib import Path

import numpy as np
from pydensecrf import densecrf

folder = Path(sys.argv[1])
image, scores = map(np.load(folder / "operands.npz").get, ("image", "scores"))


def run() -> np.ndarray:
    crf = densecrf.DenseCRF2D(image.shape[1], image.shape[0], len(scores))
    crf.setUnaryEnergy(-scores.reshape(len(scores), -1))
    form = {"kernel": densecrf.DIAG_KERNEL, "normalization": densecrf.NORMALIZE_AFTER}
    crf.addPairwiseGaussian(sxy=3, compat=3, **form)
    crf.addPairwiseBilateral(sxy=49, srgb=5, rgbim=image, compat=4, **form)
    return np.array(crf.inference(10)).reshape(scores.shape)


np.savez(folder / "results.npz", labels=run().argmax(0))
print("ready", flush=True)
for _ in sys.stdin:
    run()
    print("done", flush=True)

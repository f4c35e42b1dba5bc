"""Writes the prototxts of the papers' models.

Usage: python -m caffe_dcn.zoo models
"""

import sys
from pathlib import Path

from caffe_dcn.zoo.papers import write_zoo

if len(sys.argv) != 2:
    sys.exit(__doc__)
write_zoo(Path(sys.argv[1]))

"""Where things lie in the checkout."""

import os
from pathlib import Path

PROJECT = Path(__file__).parents[2]
CAFFE = Path(os.environ.get("CAFFE_ROOT") or PROJECT / "build/caffe-source")
STORED = PROJECT / "tests/format_1"
SUPPORT = PROJECT / "tests/support"

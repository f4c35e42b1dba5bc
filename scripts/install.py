#!/usr/bin/env python3
"""`caffe-dcn install` from a clone, before anything is built. It needs only Python."""

import sys
from argparse import ArgumentParser
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from caffe_dcn.plugin.install import add_arguments, install
from caffe_dcn.runtime.errors import DcnError

parser = ArgumentParser(description=install.__doc__)
add_arguments(parser)
try:
    install(parser.parse_args())
except (DcnError, OSError) as error:
    sys.exit(f"install.py: {error}")

"""All the changes that Caffe's own files need."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert
from caffe_dcn.plugin.build_edits import build_edits
from caffe_dcn.plugin.engine_edits import engine_edits
from caffe_dcn.plugin.error_edits import error_edits
from caffe_dcn.plugin.gpu_edits import gpu_edits
from caffe_dcn.plugin.proto import proto_edits
from caffe_dcn.plugin.pycaffe_edits import pycaffe_edits
from caffe_dcn.plugin.solver_edits import solver_edits


def _relative_paths() -> Iterator[Edit]:
    path = "src/caffe/util/upgrade_proto.cpp"
    yield insert(path, r'#include "caffe/common.hpp"\n', '#include "caffe/dcn/relative_paths.hpp"')
    for reader in ("ReadNetParamsFromTextFileOrDie", "ReadSolverParamsFromTextFileOrDie"):
        yield insert(
            path,
            rf"void {reader}\(.*?AsNeeded\(param_file, param\);\n",
            "  dcn::ResolvePaths(param_file, param);",
        )


def all_edits(proto_extension: str) -> list[Edit]:
    hooks = [*_relative_paths(), *error_edits(), *engine_edits(), *solver_edits(), *gpu_edits()]
    return [*proto_edits(proto_extension), *hooks, *pycaffe_edits(), *build_edits()]

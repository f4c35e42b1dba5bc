"""The changes that Caffe's own files need."""

import re
from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert, modernise
from caffe_dcn.plugin.engine_edits import engine_edits
from caffe_dcn.plugin.gpu_edits import gpu_edits

CAFFE_PROTO = "src/caffe/proto/caffe.proto"
_UPGRADE_PROTO = "src/caffe/util/upgrade_proto.cpp"


def _proto_edits(extension: str) -> Iterator[Edit]:
    extend = re.compile(r"^extend (\w+) \{\n(.*?)^\}\n", re.DOTALL | re.MULTILINE)
    for message, fields in extend.findall(extension):
        yield insert(CAFFE_PROTO, rf"\nmessage {message} \{{.*?\n(?=\}})", fields)
    _heading, _, messages = extend.sub("", extension).partition("\n\n")
    yield insert(CAFFE_PROTO, r".*\n", messages)


def _hooks() -> Iterator[Edit]:
    yield insert(
        _UPGRADE_PROTO,
        r'#include "caffe/common.hpp"\n',
        '#include "caffe/dcn/relative_paths.hpp"',
    )
    for reader in ("ReadNetParamsFromTextFileOrDie", "ReadSolverParamsFromTextFileOrDie"):
        yield insert(
            _UPGRADE_PROTO,
            rf"void {reader}\(.*?AsNeeded\(param_file, param\);\n",
            "  dcn::ResolvePaths(param_file, param);",
        )
    # Our layers throw where Caffe's abort; the command line turns that into a plain message.
    main = r"\nint main\(.*?"
    yield insert("tools/caffe.cpp", main + r"if \(argc == 2\) \{\n", "    try {")
    yield insert(
        "tools/caffe.cpp",
        main + r"\n(?=  \} else \{)",
        "    } catch (const std::exception& error) {\n"
        '      LOG(ERROR) << "Error: " << error.what();\n'
        "      return 1;\n"
        "    }",
    )


def _toolchain_fixes() -> Iterator[Edit]:
    io = "src/caffe/util/io.cpp"
    yield modernise(io, r"(SetTotalBytesLimit\(\w+), \d+\)", r"\1)")
    yield modernise("python/caffe/io.py", r"\.tostring\(\)", ".tobytes()")
    yield modernise(
        "python/caffe/io.py",
        r"np\.fromstring\(datum\.data,",
        "np.frombuffer(bytearray(datum.data),",
    )
    for path in (io, "src/caffe/layers/window_data_layer.cpp", "src/caffe/test/test_io.cpp"):
        yield modernise(path, r"CV_LOAD_IMAGE_", "cv::IMREAD_")
        # Caffe only reads images; highgui would bring in a whole GUI toolkit.
        yield modernise(path, r"#include <opencv2/highgui/highgui_c.h>\n", "")
        yield modernise(path, r"opencv2/highgui/highgui.hpp", "opencv2/imgcodecs.hpp")


def all_edits(proto_extension: str) -> list[Edit]:
    return [
        *_proto_edits(proto_extension),
        *_hooks(),
        *engine_edits(),
        *gpu_edits(),
        *_toolchain_fixes(),
    ]

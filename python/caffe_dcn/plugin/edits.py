"""The changes that Caffe's own files need."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from caffe_dcn.errors import DcnError

CAFFE_PROTO = "src/caffe/proto/caffe.proto"
_UPGRADE_PROTO = "src/caffe/util/upgrade_proto.cpp"
_BEGIN, _END = "// BEGIN caffe-dcn\n", "// END caffe-dcn\n"
_BLOCK = re.compile(f"{_BEGIN}.*?{_END}", re.DOTALL)


@dataclass(frozen=True)
class Edit:
    path: str
    apply: Callable[[str], str]


def without_our_blocks(text: str) -> str:
    return _BLOCK.sub("", text)


def _insert(path: str, after: str, lines: str) -> Edit:
    """Adds a marked block after the first match of a pattern, which must end a line."""

    def apply(text: str) -> str:
        match = re.search(after, text, re.DOTALL)
        if not match:
            raise DcnError(f"{path} differs too much from BVLC Caffe's: nothing matches {after!r}")
        return f"{text[: match.end()]}{_BEGIN}{lines.strip(chr(10))}\n{_END}{text[match.end() :]}"

    return Edit(path, apply)


def _modernise(path: str, pattern: str, replacement: str) -> Edit:
    """Replaces what today's libraries reject, unless the tree has been fixed already."""
    return Edit(path, lambda text: re.sub(pattern, replacement, text))


def _proto_edits(extension: str) -> Iterator[Edit]:
    extend = re.compile(r"^extend (\w+) \{\n(.*?)^\}\n", re.DOTALL | re.MULTILINE)
    for message, fields in extend.findall(extension):
        yield _insert(CAFFE_PROTO, rf"\nmessage {message} \{{.*?\n(?=\}})", fields)
    _heading, _, messages = extend.sub("", extension).partition("\n\n")
    yield _insert(CAFFE_PROTO, r".*\n", messages)


def _hooks() -> Iterator[Edit]:
    yield _insert(
        _UPGRADE_PROTO,
        r'#include "caffe/common.hpp"\n',
        '#include "caffe/dcn/relative_paths.hpp"',
    )
    for reader in ("ReadNetParamsFromTextFileOrDie", "ReadSolverParamsFromTextFileOrDie"):
        yield _insert(
            _UPGRADE_PROTO,
            rf"void {reader}\(.*?AsNeeded\(param_file, param\);\n",
            "  dcn::ResolvePaths(param_file, param);",
        )
    # Our layers throw where Caffe's abort; the command line turns that into a plain message.
    main = r"\nint main\(.*?"
    yield _insert("tools/caffe.cpp", main + r"if \(argc == 2\) \{\n", "    try {")
    yield _insert(
        "tools/caffe.cpp",
        main + r"\n(?=  \} else \{)",
        "    } catch (const std::exception& error) {\n"
        '      LOG(ERROR) << "Error: " << error.what();\n'
        "      return 1;\n"
        "    }",
    )


def _toolchain_fixes() -> Iterator[Edit]:
    io = "src/caffe/util/io.cpp"
    yield _modernise(io, r"(SetTotalBytesLimit\(\w+), \d+\)", r"\1)")
    for path in (io, "src/caffe/layers/window_data_layer.cpp"):
        yield _modernise(path, r"CV_LOAD_IMAGE_", "cv::IMREAD_")
        # Caffe only reads images; highgui would bring in a whole GUI toolkit.
        yield _modernise(path, r"#include <opencv2/highgui/highgui_c.h>\n", "")
        yield _modernise(path, r"opencv2/highgui/highgui.hpp", "opencv2/imgcodecs.hpp")


def all_edits(proto_extension: str) -> list[Edit]:
    return [*_proto_edits(proto_extension), *_hooks(), *_toolchain_fixes()]

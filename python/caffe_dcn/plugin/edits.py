"""The changes that Caffe's own files need."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from caffe_dcn.errors import DcnError

CAFFE_PROTO = "src/caffe/proto/caffe.proto"
_UPGRADE_PROTO = "src/caffe/util/upgrade_proto.cpp"
_BEGIN, _END = "// BEGIN caffe-dcn\n", "// END caffe-dcn\n"
_ORIGINAL = "// was: "
_BLOCK = re.compile(f"{_BEGIN}(.*?){_END}", re.DOTALL)


@dataclass(frozen=True)
class Edit:
    path: str
    apply: Callable[[str], str]
    required: bool = True  # or else a tree may lack the file


def without_our_blocks(text: str) -> str:
    return _BLOCK.sub(lambda block: "".join(re.findall(f"{_ORIGINAL}(.*\n)", block[1])), text)


def _insert(path: str, after: str, lines: str, replacing: str = "") -> Edit:
    """Adds a marked block after the first match of a pattern, which must end a line.

    The block keeps, as comments, any whole lines that it is `replacing`.
    """

    def apply(text: str) -> str:
        pattern = f"{after}(?P<old>{replacing})"
        if not (match := re.search(pattern, text, re.DOTALL)):
            raise DcnError(
                f"{path} differs too much from BVLC Caffe's: nothing matches {pattern!r}"
            )
        old = "".join(_ORIGINAL + line for line in match["old"].splitlines(keepends=True))
        block = f"{_BEGIN}{old}{lines.strip(chr(10))}\n{_END}"
        return text[: match.start("old")] + block + text[match.end() :]

    return Edit(path, apply)


def _modernise(path: str, pattern: str, replacement: str) -> Edit:
    """Replaces what today's libraries reject, unless the tree has been fixed already."""
    return Edit(path, lambda text: re.sub(pattern, replacement, text), required=False)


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


def _engine_hooks() -> Iterator[Edit]:
    header, net, tool = "include/caffe/net.hpp", "src/caffe/net.cpp", "tools/caffe.cpp"
    yield _insert(header, r'#include "caffe/common.hpp"\n', '#include "caffe/dcn/engine.hpp"')
    yield _insert(
        header,
        r"virtual ~Net\(\) \{\}\n",
        "  dcn::Engine<Dtype>& engine() { return *engine_; }",
    )
    yield _insert(
        header,
        r"vector<Callback\*> after_backward_;\n",
        "  std::unique_ptr<dcn::Engine<Dtype> > engine_;",
    )
    yield _insert(
        net, r"debug_info_ = param.debug_info\(\);\n", "  engine_ = dcn::MakeEngine(*this);"
    )
    # Whoever looks at the blobs between layers must find each layer's own result.
    alone = "const bool alone = debug_info_ || !before_{0}_.empty() || !after_{0}_.empty();"
    yield _insert(
        net,
        r"::ForwardFromTo\(.*?\n",
        f"    {alone.format('forward')}\n"
        "    Dtype layer_loss = engine_->Forward(i, {alone ? i : start, alone ? i : end});",
        replacing=r" *Dtype layer_loss = layers_\[i\]->Forward\(.*?;\n",
    )
    yield _insert(
        net,
        r"::BackwardFromTo\(.*?\n",
        f"      {alone.format('backward')}\n"
        "      engine_->Backward(i, {alone ? i : end, alone ? i : start});",
        replacing=r" *layers_\[i\]->Backward\(.*?;\n",
    )
    yield _insert(net, r"::ClearParamDiffs\(\) \{\n", "  if (engine_->ClearGradients()) return;")

    solver, update = "src/caffe/solvers/sgd_solver.cpp", r"::ApplyUpdate\(\).*?\n"
    yield _insert(
        solver,
        update + r"(?= *ClipGradients\(\);)",
        '  const bool plain_sgd = type() == string("SGD") || type() == string("FineTune");\n'
        "  if (!plain_sgd || !this->net_->engine().Descend(this->param_, rate, history_)) {",
    )
    yield _insert(solver, update + r" *this->net_->Update\(\);\n", "  }")

    # On the command line nobody can look at the blobs.
    yield _insert(
        tool,
        r"solver->SetActionFunction\(.*?\n",
        "  solver->net()->engine().ReuseMemory({});\n"
        "  for (const auto& net : solver->test_nets()) net->engine().ReuseMemory({});",
    )
    yield _insert(
        tool,
        r"\nint test\(\).*?Net<float> caffe_net\(.*?\n",
        "  caffe_net.engine().ReuseMemory({});",
    )
    timing = r"\nint time\(\).*?\n"
    yield _insert(
        tool,
        timing + r" *Net<float> caffe_net\(.*?\n",
        "  const vector<bool>& learning = caffe_net.layer_need_backward();\n"
        "  if (std::count(learning.begin(), learning.end(), true)) {\n"
        "    caffe_net.engine().ReuseMemory({});\n"
        "  }",
    )
    for direction in ("Forward", "Backward"):
        yield _insert(
            tool,
            timing,
            f"      caffe_net.engine().{direction}(i, {{0, int(layers.size()) - 1}});",
            replacing=rf" *layers\[i\]->{direction}\(.*?;\n",
        )
    yield _insert(
        "python/caffe/_caffe.cpp",
        r'\.def\("clear_param_diffs".*?\n',
        '    .def("reuse_memory", +[](Net<Dtype>& net, const bp::object& keep) {\n'
        "      vector<string> names;\n"
        "      for (int i = 0; i < bp::len(keep); ++i) {\n"
        "        names.push_back(bp::extract<string>(keep[i]));\n"
        "      }\n"
        "      net.engine().ReuseMemory(names);\n"
        '    }, (bp::arg("self"), bp::arg("keep") = bp::tuple()))',
    )


def _toolchain_fixes() -> Iterator[Edit]:
    io = "src/caffe/util/io.cpp"
    yield _modernise(io, r"(SetTotalBytesLimit\(\w+), \d+\)", r"\1)")
    yield _modernise("python/caffe/io.py", r"\.tostring\(\)", ".tobytes()")
    yield _modernise(
        "python/caffe/io.py",
        r"np\.fromstring\(datum\.data,",
        "np.frombuffer(bytearray(datum.data),",
    )
    for path in (io, "src/caffe/layers/window_data_layer.cpp", "src/caffe/test/test_io.cpp"):
        yield _modernise(path, r"CV_LOAD_IMAGE_", "cv::IMREAD_")
        # Caffe only reads images; highgui would bring in a whole GUI toolkit.
        yield _modernise(path, r"#include <opencv2/highgui/highgui_c.h>\n", "")
        yield _modernise(path, r"opencv2/highgui/highgui.hpp", "opencv2/imgcodecs.hpp")


def all_edits(proto_extension: str) -> list[Edit]:
    return [*_proto_edits(proto_extension), *_hooks(), *_engine_hooks(), *_toolchain_fixes()]

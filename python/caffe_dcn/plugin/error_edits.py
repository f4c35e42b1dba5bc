"""What turns Caffe's aborts and silent faults into exceptions that name their cause."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert, modernise


def _exceptions() -> Iterator[Edit]:
    net, tool = "src/caffe/net.cpp", "tools/caffe.cpp"
    yield insert(
        "include/caffe/common.hpp", "#include <glog/logging.h>\n", '#include "caffe/dcn/checks.hpp"'
    )
    yield insert(net, r'#include "caffe/common.hpp"\n', '#include "caffe/dcn/border_rule.hpp"')
    call = r"(layers_\[\w+\])(->(?:SetUp|Reshape)\(bottom_vecs_.*\));"
    yield modernise(net, call, r"dcn::InLayer(\1->layer_param(), [&] { \1\2; });")
    yield insert(
        net,
        r'"Copying source layer " << source_layer_name;\n(?=.*?source_layer\.blobs_size)'
        r"(?!.*::CopyTrainedLayersFrom\(const NetParameter)",
        "    dcn::RequireSameBorder(source_layer, layers_[target_layer_id]->layer_param());",
    )
    yield insert(
        net,
        r"int target_layer_id = layer_names_index_\[source_layer_name\];\n",
        "    dcn::RequireNamedBorder(layers_[target_layer_id]->layer_param());",
    )
    yield insert(
        net,
        r"ReadNetParamsFromBinaryFileOrDie\(trained_filename, &param\);\n",
        '  CHECK_GT(param.layer_size(), 0) << trained_filename << " holds no layers";',
    )
    # A blob that refuses a shape must keep its own, or the next reader overruns it.
    yield insert(
        "src/caffe/blob.cpp",
        r"CHECK_LE\(shape\.size\(\), kMaxBlobAxes\);\n",
        "  int64_t wanted = 1;\n"
        "  for (int size : shape) {\n"
        '    CHECK_GE(size, 0) << "a blob cannot have a negative size";\n'
        '    CHECK_LE(wanted *= size, INT_MAX) << "blob size exceeds INT_MAX";\n'
        "  }",
    )
    main = r"\nint main\(.*?"
    yield insert(tool, main + r"if \(argc == 2\) \{\n", "    try {")
    yield insert(
        tool,
        main + r"\n(?=  \} else \{)",
        "    } catch (const std::exception& error) {\n"
        '      LOG(ERROR) << "Error: " << error.what();\n'
        "      return 1;\n"
        "    }",
    )


def _missing_checks() -> Iterator[Edit]:
    """Without them, Caffe divides by zero or does not say what is wrong."""
    yield insert(
        "src/caffe/layers/base_conv_layer.cpp",
        r"convolution_param\(\)\.group\(\);\n",
        '  CHECK_GT(group_, 0) << "group must be at least 1";',
    )
    yield insert(
        "src/caffe/layers/pooling_layer.cpp",
        r"stride_w_ = pool_param\.stride_w\(\);\n  \}\n",
        '  CHECK(stride_h_ > 0 && stride_w_ > 0) << "stride must be at least 1";',
    )
    # Without padding, Caffe keeps a last window that lies wholly off the map.
    yield insert(
        "src/caffe/layers/pooling_layer.cpp",
        "",
        '  CHECK(pooled_height_ > 0 && pooled_width_ > 0) << "its input, " << height_ << " x "\n'
        '      << width_ << ", is too small for its kernel";\n'
        "  {",
        replacing=r"  if \(pad_h_ \|\| pad_w_\) \{\n(?= *// If we have padding)",
    )
    yield insert(
        "src/caffe/util/db_lmdb.cpp",
        r"int rc = mdb_env_open\(.*?\n",
        '  CHECK_NE(rc, ENOENT) << "No such file or directory: " << source;',
    )


def _empty_blobs() -> Iterator[Edit]:
    """These layers divide by a size of their input."""
    layers = """accuracy argmax batch_norm filter hinge_loss infogain_loss multinomial_logistic_loss
    mvn softmax"""
    check = (
        '  CHECK_GT(bottom[0]->count(), 0) << "its input is empty: " << bottom[0]->shape_string();'
    )
    for layer in layers.split():
        # HingeLoss has no Reshape of its own.
        method = "Forward_cpu" if layer == "hinge_loss" else "Reshape"
        yield insert(
            f"src/caffe/layers/{layer}_layer.cpp", rf"Layer<Dtype>::{method}\(.*?\{{\n", check
        )
    yield insert(
        "src/caffe/layers/accuracy_layer.cpp",
        r"Layer<Dtype>::Reshape\(.*?\{\n",
        '  CHECK_GT(bottom[1]->count(), 0) << "it has no labels";',
    )
    yield insert(
        "src/caffe/layers/reshape_layer.cpp",
        r"\n(?= *CHECK_EQ\(0, bottom\[0\]->count\(\) % explicit_count\))",
        '    CHECK_GT(explicit_count, 0) << "no size follows for dim -1 beside an empty axis";',
    )


def _prefetching() -> Iterator[Edit]:
    """A loader's thread leaves its exception, and a null batch that wakes the reader."""
    header, source = "include/caffe/layers/base_data_layer.hpp", "src/caffe/layers/base_data_layer"
    yield insert(header, r"Batch<Dtype>\* prefetch_current_;\n", "  std::exception_ptr failure_;")
    yield insert(
        f"{source}.cpp",
        r"catch \(boost::thread_interrupted&\) \{\n.*?\n",
        "  } catch (...) {\n"
        "    failure_ = std::current_exception();\n"
        "    prefetch_full_.push(NULL);",
    )
    for suffix in (".cpp", ".cu"):
        yield insert(
            source + suffix,
            r"prefetch_current_ = prefetch_full_\.pop\(.*?\n",
            "  if (!prefetch_current_)\n"
            "    prefetch_full_.push(NULL), std::rethrow_exception(failure_);",
        )


def _files() -> Iterator[Edit]:
    io, upgrade = "src/caffe/util/io.cpp", "src/caffe/util/upgrade_proto.cpp"
    for path in (io, upgrade):
        yield insert(path, r'#include "caffe/common.hpp"\n', '#include "caffe/dcn/text_files.hpp"')
    yield insert(
        io, r"bool ReadProtoFromTextFile\(.*?<< filename;\n", "  dcn::SkipByteOrderMark(fd);"
    )
    for kind in ("Net", "Solver"):
        yield insert(
            upgrade,
            rf"void Read{kind}ParamsFromTextFileOrDie\(.*?CHECK\(.*?\n",
            '      << "Failed to parse " << param_file << dcn::WhyNotParsed(param_file, param);',
            replacing=r" *<< .*?;\n",
        )
    # The end of a file waits in a buffer, whose failure on a full disk would go unseen.
    yield insert(
        io,
        "",
        "  if (!proto.SerializeToOstream(&output) || !output.flush()) {\n"
        "    throw std::system_error(errno, std::generic_category(),\n"
        '                            string("cannot write ") + filename);\n'
        "  }",
        replacing=r"  CHECK\(proto\.SerializeToOstream\(&output\)\);\n",
    )


def _import_hint() -> Iterator[Edit]:
    yield insert(
        "python/caffe/__init__.py",
        r"\A",
        "try:\n"
        "    from . import _caffe\n"
        "except ImportError as error:\n"
        "    raise ImportError(\n"
        "        f'{error}. Caffe needs the system libraries and the Python that it was '\n"
        "        'built with: install the packages that docs/install.md of caffe-dcn lists, '\n"
        "        'or build it again here.'\n"
        "    ) from error",
    )


def error_edits() -> list[Edit]:
    return [
        *_exceptions(),
        *_missing_checks(),
        *_empty_blobs(),
        *_prefetching(),
        *_files(),
        *_import_hint(),
    ]

"""What Caffe needs for CUDA 13, for cuDNN 9, and to train on several GPUs or machines."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert, modernise

_PYCAFFE = "python/caffe/_caffe.cpp"
_FACTORY = "src/caffe/layer_factory.cpp"


def _cuda() -> Iterator[Edit]:
    # CUDA 13 has dropped these properties, which only `caffe device_query` prints.
    gone = r"LOG\(INFO\)[^;]*prop\.(clockRate|deviceOverlap|kernelExecTimeoutEnabled)[^;]*;"
    yield modernise("src/caffe/common.cpp", gone, "")
    # The device's max drops a NaN, so a diverged network would report a loss of 87.3 for ever.
    yield insert(
        "src/caffe/layers/softmax_loss_layer.cu",
        r"loss\[index\] = -log\(.*?;\n",
        "      if (isnan(prob_data[n * dim + label_value * spatial_dim + s])) loss[index] = NAN;",
    )
    yield insert(_PYCAFFE, r'#include "caffe/caffe.hpp"\n', '#include "caffe/dcn/gpus.hpp"')
    yield insert(
        _PYCAFFE,
        r'bp::def\("set_device".*?\n',
        '  bp::def("gpu_count", &dcn::GpuCount);\n  bp::def("switch_device", &dcn::SwitchDevice);',
    )


def _cudnn() -> Iterator[Edit]:
    for layer in ("cudnn_conv_layer", "cudnn_deconv_layer"):
        header = f"include/caffe/layers/{layer}.hpp"
        ours = "caffe/dcn/cudnn_convolution_layers.hpp"
        yield insert(header, r'#include "caffe/layer.hpp"\n', f'#include "{ours}"')
        for path in (header, f"src/caffe/layers/{layer}.cpp", f"src/caffe/layers/{layer}.cu"):
            yield insert(path, "", f"#if 0  // see {ours}", replacing="#ifdef USE_CUDNN\n")
    for kind in ("Convolution", "Deconvolution"):
        yield insert(
            _FACTORY,
            rf"Get{kind}Layer\(.*?\n",
            "      // cuDNN takes any dilation.",
            replacing=r" *use_dilation = true;\n",
        )
    # Caffe's own kernels are bound by memory just as these are, and need no handle for each layer.
    for kind in ("Pooling", "LRN", "ReLU", "Sigmoid", "Softmax", "TanH"):
        yield insert(
            _FACTORY,
            rf"Get{kind}Layer\(.*?\n",
            f"    engine = {kind}Parameter_Engine_CAFFE;",
            replacing=rf" *engine = {kind}Parameter_Engine_CUDNN;\n",
        )
    # This copy of the library's function knows none of the newer statuses.
    copy = r"inline const char\* cudnnGetErrorString\((?s:.*?)\n\}"
    yield modernise("include/caffe/util/cudnn.hpp", copy, "")


def _ranks() -> Iterator[Edit]:
    parallel = "src/caffe/parallel.cpp"
    yield insert(
        parallel,
        r"ncclAllReduce\(diff_, diff_,.*?;\n",
        "    // A thread that went on to allocate could block another's launch, and so itself.\n"
        "    if (barrier_) barrier_->wait();",
    )
    yield insert(
        parallel,
        "",
        "    try {\n"
        "      s->Step(param.max_iter() - s->iter());\n"
        "    } catch (const std::exception& error) {\n"
        '      LOG(ERROR) << "Error on GPU " << device_ << ": " << error.what();\n'
        "      _Exit(1);  // the other threads would wait for this one for ever\n"
        "    }",
        replacing=r"    s->Step\(.*?;\n",
    )
    yield insert(
        parallel,
        r"solver_->Solve\(\);\n",
        "  // After Ctrl-C the others wait within their next step, to be interrupted below.\n"
        "  if (solver_->iter() >= solver_->param().max_iter())",
    )
    # The identifier is binary.
    yield modernise(
        _PYCAFFE,
        r"PyBytes_FromString\(uid\.c_str\(\)\)",
        "PyBytes_FromStringAndSize(uid.data(), uid.size())",
    )


def gpu_edits() -> list[Edit]:
    return [*_cuda(), *_cudnn(), *_ranks()]

"""The calls by which Net, the solver, the command line and pycaffe reach the CPU engine."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert


def engine_edits() -> Iterator[Edit]:
    header, net, tool = "include/caffe/net.hpp", "src/caffe/net.cpp", "tools/caffe.cpp"
    yield insert(header, r'#include "caffe/common.hpp"\n', '#include "caffe/dcn/engine.hpp"')
    yield insert(
        header,
        r"virtual ~Net\(\) \{\}\n",
        "  dcn::Engine<Dtype>& engine() { return *engine_; }",
    )
    yield insert(
        header,
        r"vector<Callback\*> after_backward_;\n",
        "  std::unique_ptr<dcn::Engine<Dtype> > engine_;",
    )
    yield insert(
        net, r"debug_info_ = param.debug_info\(\);\n", "  engine_ = dcn::MakeEngine(*this);"
    )
    # Whoever looks at the blobs between layers must find each layer's own result.
    alone = "const bool alone = debug_info_ || !before_{0}_.empty() || !after_{0}_.empty();"
    yield insert(
        net,
        r"::ForwardFromTo\(.*?\n",
        f"    {alone.format('forward')}\n"
        "    Dtype layer_loss = dcn::InLayer(layers_[i]->layer_param(), [&] {\n"
        "      return engine_->Forward(i, {alone ? i : start, alone ? i : end});\n"
        "    });",
        replacing=r" *Dtype layer_loss = layers_\[i\]->Forward\(.*?;\n",
    )
    yield insert(
        net,
        r"::BackwardFromTo\(.*?\n",
        f"      {alone.format('backward')}\n"
        "      engine_->Backward(i, {alone ? i : end, alone ? i : start});",
        replacing=r" *layers_\[i\]->Backward\(.*?;\n",
    )
    yield insert(net, r"::ClearParamDiffs\(\) \{\n", "  if (engine_->ClearGradients()) return;")

    solver, update = "src/caffe/solvers/sgd_solver.cpp", r"::ApplyUpdate\(\).*?\n"
    yield insert(
        solver,
        update + r"(?= *ClipGradients\(\);)",
        '  const bool plain_sgd = type() == string("SGD") || type() == string("FineTune");\n'
        "  if (!plain_sgd || !this->net_->engine().Descend(this->param_, rate, history_)) {",
    )
    yield insert(solver, update + r" *this->net_->Update\(\);\n", "  }")

    # On the command line nobody can look at the blobs.
    yield insert(
        tool,
        r"solver->SetActionFunction\(.*?\n",
        "  solver->net()->engine().ReuseMemory({});\n"
        "  for (const auto& net : solver->test_nets()) net->engine().ReuseMemory({});",
    )
    yield insert(
        tool,
        r"\nint test\(\).*?Net<float> caffe_net\(.*?\n",
        "  caffe_net.engine().ReuseMemory({});",
    )
    timing = r"\nint time\(\).*?\n"
    yield insert(
        tool,
        timing + r" *Net<float> caffe_net\(.*?\n",
        "  const vector<bool>& learning = caffe_net.layer_need_backward();\n"
        "  if (std::count(learning.begin(), learning.end(), true)) {\n"
        "    caffe_net.engine().ReuseMemory({});\n"
        "  }",
    )
    for direction in ("Forward", "Backward"):
        yield insert(
            tool,
            timing,
            f"      caffe_net.engine().{direction}(i, {{0, int(layers.size()) - 1}});",
            replacing=rf" *layers\[i\]->{direction}\(.*?;\n",
        )
    binding = "python/caffe/_caffe.cpp"
    for part, gradient in (("data", "false"), ("diff", "true")):
        yield insert(
            binding,
            "",
            f'    .add_property("{part}", bp::make_function(+[](Blob<Dtype>& blob) {{\n'
            f"          dcn::RequireUnreleased(blob, {gradient});\n"
            f"          return blob.mutable_cpu_{part}();\n"
            "        },",
            replacing=rf' *\.add_property\("{part}", [^\n]*mutable_cpu_{part},\n',
        )
    yield insert(
        binding,
        r'\.def\("clear_param_diffs".*?\n',
        '    .def("reuse_memory", +[](Net<Dtype>& net, const bp::object& keep) {\n'
        "      vector<string> names;\n"
        "      for (int i = 0; i < bp::len(keep); ++i) {\n"
        "        names.push_back(bp::extract<string>(keep[i]));\n"
        "      }\n"
        "      net.engine().ReuseMemory(names);\n"
        '    }, (bp::arg("self"), bp::arg("keep") = bp::tuple()))',
    )

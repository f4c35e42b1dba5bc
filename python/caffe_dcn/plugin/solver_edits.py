"""The calls by which solvers of every type reach dcn::Training."""

from collections.abc import Iterator

from caffe_dcn.plugin.blocks import Edit, insert


def solver_edits() -> Iterator[Edit]:
    header, solver = "include/caffe/solver.hpp", "src/caffe/solver.cpp"
    yield insert(header, r'#include "caffe/net.hpp"\n', '#include "caffe/dcn/training.hpp"')
    yield insert(
        header,
        r"bool requested_early_exit_;\n",
        "  friend class dcn::Training<Dtype>;\n  std::unique_ptr<dcn::Training<Dtype> > training_;",
    )
    yield insert(
        solver, r"  param_ = param;\n", "  training_.reset(new dcn::Training<Dtype>(*this));"
    )
    yield insert(solver, r"\n  InitTestNets\(\);\n", "  training_->NetsAreReady();")
    yield insert(
        solver,
        r"void LoadNetWeights\(.*?\n",
        "  model_names = dcn::WeightFiles(model_list);",
        replacing=r" *boost::split\(model_names,.*?;\n",
    )
    step = r"::Step\(int iters\).*?\n"
    yield insert(
        solver,
        step + r"(?= *for [^\n]*\n *callbacks_\[i\]->on_start)",
        "    training_->BeginStep();",
    )
    yield insert(
        solver,
        step,
        "      loss += training_->Pass();",
        replacing=r" *loss \+= net_->ForwardBackward\(\);\n",
    )
    yield insert(
        solver,
        r"::Snapshot\(\) \{\n *CHECK\(Caffe::root_solver\(\)\);\n",
        "  training_->Snapshot();",
        replacing=r".*? SnapshotSolverState\(model_filename\);\n",
    )

    sgd = "src/caffe/solvers/sgd_solver.cpp"
    yield insert(
        sgd,
        r"::GetLearningRate\(\).*?\n",
        "  return this->training_->WarmedUp(rate);",
        replacing=r"  return rate;\n",
    )
    yield insert(
        sgd,
        r"::ApplyUpdate\(\) \{\n *Dtype rate = GetLearningRate\(\);\n",
        "  this->training_->StepOffsets(rate);",
    )
    yield insert(
        sgd,
        r"::RestoreSolverStateFromBinaryProto\(.*?\n",
        "  this->training_->ReadState(state_file, history_, &state);",
        replacing=r" *ReadProtoFromBinaryFile\(state_file, &state\);\n",
    )
    yield insert(
        sgd,
        r"::RestoreSolverStateFromHDF5\(.*?\n",
        "    this->training_->RestoreWeights(state_file, learned_net);",
        replacing=r" *this->net_->CopyTrainedLayersFrom\(learned_net\);\n",
    )

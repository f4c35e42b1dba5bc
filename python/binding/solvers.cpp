#include "binding.hpp"
#include "caffe/parallel.hpp"
#include "caffe/sgd_solvers.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace caffe::binding {
namespace {

using AnySolver = Solver<float>;
using Descent = SGDSolver<float>;

struct StepCallback final : AnySolver::Callback {
  StepCallback(py::handle start, py::handle ready) : start(start), ready(ready) {}
  void on_start() override { start(); }
  void on_gradients_ready() override { ready(); }
  py::handle start, ready;
};

// The functions often refer to their solver. Python can free such a cycle only if it sees all of
// it, so they are kept in the solver's attributes.
void AddStepCallback(const py::object& solver, const py::function& start,
                     const py::function& ready) {
  auto* callback = new StepCallback(start, ready);
  const py::capsule owner(callback, [](void* it) { delete static_cast<StepCallback*>(it); });
  py::list kept = solver.attr("__dict__").attr("setdefault")("_callbacks", py::list());
  kept.append(py::make_tuple(owner, start, ready));
  solver.cast<AnySolver&>().add_callback(callback);
}

template <typename Kind, typename Base = Descent>
auto DefineKind(py::module_& module, const char* name) {
  return py::class_<Kind, Base, shared_ptr<Kind>>(module, name, py::dynamic_attr())
      .def(py::init([](const Path& file) { return new Kind(file.string()); }));
}

py::object GetSolver(const Path& file) {
  SolverParameter param;
  ReadSolverParamsFromTextFileOrDie(file, &param);
  const shared_ptr<AnySolver> solver(SolverRegistry<float>::CreateSolver(param));
  // A type that has no class here, such as FineTune, still has `lr`.
  const auto descent = boost::dynamic_pointer_cast<Descent>(solver);
  return descent ? py::cast(descent) : py::cast(solver);
}

void DefineNccl(py::module_& module) {
#ifdef USE_NCCL
  module.def("has_nccl", [] { return true; });
  py::class_<NCCL<float>, shared_ptr<NCCL<float>>>(module, "NCCL", py::dynamic_attr())
      .def(py::init<shared_ptr<AnySolver>, const string&>())
      .def_static("new_uid", [] { return py::bytes(NCCL<float>::new_uid()); })
      .def("bcast", &NCCL<float>::Broadcast);
#else
  struct Absent {};
  module.def("has_nccl", [] { return false; });
  py::class_<Absent>(module, "NCCL").def(py::init([](const py::args&) -> Absent {
    throw std::runtime_error("this Caffe was built without NCCL");
  }));
#endif
}

}  // namespace

void DefineSolvers(py::module_& module) {
  py::class_<SolverParameter>(module, "SolverParameter")
      .def_property_readonly("max_iter", &SolverParameter::max_iter)
      .def_property_readonly("display", &SolverParameter::display)
      .def_property_readonly("layer_wise_reduce", &SolverParameter::layer_wise_reduce)
      .def_property("base_lr", &SolverParameter::base_lr, &SolverParameter::set_base_lr);

  py::class_<AnySolver, shared_ptr<AnySolver>>(module, "Solver", py::dynamic_attr())
      .def_property_readonly("net", &AnySolver::net)
      .def_property_readonly("test_nets", &AnySolver::test_nets)
      .def_property_readonly("iter", &AnySolver::iter)
      .def_property_readonly("param", &AnySolver::param)
      .def("add_callback", &AddStepCallback)
#ifdef USE_NCCL
      .def(
          "add_callback", [](AnySolver& it, NCCL<float>& nccl) { it.add_callback(&nccl); },
          py::keep_alive<1, 2>())
#endif
      .def(
          "solve",
          [](AnySolver& it, const std::optional<Path>& state) {
            it.Solve(state ? state->c_str() : nullptr);
          },
          py::arg("resume_file") = py::none())
      .def("step", &AnySolver::Step)
      .def("restore", [](AnySolver& it, const Path& state) { it.Restore(state.c_str()); })
      .def("snapshot", &AnySolver::Snapshot)
      .def("share_weights",
           [](AnySolver& it, Net<float>& net) { net.ShareTrainedLayersWith(it.net().get()); })
      .def("apply_update", &AnySolver::ApplyUpdate);

  DefineKind<Descent, AnySolver>(module, "SGDSolver")
      .def_property_readonly("lr", &Descent::GetLearningRate);
  DefineKind<NesterovSolver<float>>(module, "NesterovSolver");
  DefineKind<AdaGradSolver<float>>(module, "AdaGradSolver");
  DefineKind<RMSPropSolver<float>>(module, "RMSPropSolver");
  DefineKind<AdaDeltaSolver<float>>(module, "AdaDeltaSolver");
  DefineKind<AdamSolver<float>>(module, "AdamSolver");
  module.def("get_solver", &GetSolver);
  DefineNccl(module);
}

}  // namespace caffe::binding

#include "binding.hpp"
#include "caffe/dcn/pycaffe_additions.hpp"
#include "caffe/util/benchmark.hpp"

namespace caffe::binding {
namespace {

void InitLog(std::optional<int> level, std::optional<bool> to_stderr) {
  if (level) FLAGS_minloglevel = *level;
  if (to_stderr) FLAGS_logtostderr = *to_stderr;
  if (google::IsGoogleLoggingInitialized()) return;
  google::InitGoogleLogging("");
  google::InstallFailureSignalHandler();
}

}  // namespace

PYBIND11_MODULE(_caffe, module) {
  module.attr("__version__") = AS_STRING(CAFFE_VERSION);
  module.def("init_log", &InitLog, py::arg("level") = py::none(), py::arg("stderr") = py::none());
  module.def("log", [](const string& text) { LOG(INFO) << text; });
  module.def("set_mode_cpu", [] { Caffe::set_mode(Caffe::CPU); });
  module.def("set_mode_gpu", [] { Caffe::set_mode(Caffe::GPU); });
  module.def("set_random_seed", &Caffe::set_random_seed);
  module.def("set_device", &Caffe::SetDevice);
  module.def("solver_count", &Caffe::solver_count);
  module.def("set_solver_count", &Caffe::set_solver_count);
  module.def("solver_rank", &Caffe::solver_rank);
  module.def("set_solver_rank", &Caffe::set_solver_rank);
  module.def("set_multiprocess", &Caffe::set_multiprocess);
  module.def("layer_type_list", &LayerRegistry<float>::LayerTypeList);

  py::class_<Timer, shared_ptr<Timer>>(module, "Timer", py::dynamic_attr())
      .def(py::init<>())
      .def("start", &Timer::Start)
      .def("stop", &Timer::Stop)
      .def_property_readonly("ms", &Timer::MilliSeconds);
  DefineBlobs(module);
  DefineLayers(module);
  DefineNets(module);
  DefineSolvers(module);
  dcn::DefineAdditions([&](const char* name, auto function) { module.def(name, function); });
}

}  // namespace caffe::binding

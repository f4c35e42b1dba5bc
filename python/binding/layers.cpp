#include "binding.hpp"
#include "caffe/layer_factory.hpp"

namespace caffe::binding {
namespace {

using Wiring = vector<Blob<float>*>;

// The C++ side of a caffe.Layer subclass.
class PythonLayer : public Layer<float> {
 public:
  using Layer::Layer;
  const char* type() const override { return "Python"; }

  void LayerSetUp(const Wiring& bottom, const Wiring& top) override {
    CHECK(phase_ != TRAIN || Caffe::solver_count() == 1 || Caffe::multiprocess())
        << "a Python layer needs a process for each GPU";
    self().attr("param_str") = layer_param_.python_param().param_str();
    self().attr("phase") = int(phase_);
    self().attr("setup")(bottom, top);
  }
  void Reshape(const Wiring& bottom, const Wiring& top) override {
    self().attr("reshape")(bottom, top);
  }

 protected:
  void Forward_cpu(const Wiring& bottom, const Wiring& top) override {
    self().attr("forward")(bottom, top);
  }
  void Backward_cpu(const Wiring& top, const vector<bool>& wanted, const Wiring& bottom) override {
    self().attr("backward")(top, wanted, bottom);
  }

 private:
  py::object self() {
    return py::cast(static_cast<Layer<float>*>(this), py::return_value_policy::reference);
  }
};

shared_ptr<Layer<float>> MakePythonLayer(const LayerParameter& param) {
  const PythonParameter& names = param.python_param();
  py::object layer = py::module_::import(names.module().c_str()).attr(names.layer().c_str())(param);
  if (!py::isinstance<Layer<float>>(layer)) {
    throw py::type_error(names.module() + "." + names.layer() + " is not a caffe.Layer");
  }
  // The Python object owns the layer, so that is what the network must keep.
  return {layer.cast<Layer<float>*>(), [layer](Layer<float>*) mutable { layer = {}; }};
}

}  // namespace

void DefineLayers(py::module_& module) {
  py::class_<LayerParameter>(module, "LayerParameter");
  py::class_<Layer<float>, shared_ptr<Layer<float>>>(module, "Layer", py::dynamic_attr())
      .def(py::init(
          [](const LayerParameter& param) -> Layer<float>* { return new PythonLayer(param); }))
      .def_property_readonly("blobs", &Layer<float>::blobs)
      .def_property_readonly("type", &Layer<float>::type)
      // A subclass need not have these.
      .def("setup",
           [](Layer<float>& it, const Wiring& bottom, const Wiring& top) {
             if (!dynamic_cast<PythonLayer*>(&it)) it.LayerSetUp(bottom, top);
           })
      .def("reshape", [](Layer<float>& it, const Wiring& bottom, const Wiring& top) {
        if (!dynamic_cast<PythonLayer*>(&it)) it.Reshape(bottom, top);
      });
  py::bind_vector<Layers>(module, "LayerVec");
  LayerRegistry<float>::AddCreator("Python", MakePythonLayer);
}

}  // namespace caffe::binding

#include "binding.hpp"
#include "caffe/dcn/pycaffe_additions.hpp"

namespace caffe::binding {
namespace {

// The array holds on to the memory, so it stays valid when the blob is reshaped or deleted.
template <bool kGradient>
py::array_t<float> View(Blob<float>& blob) {
  const vector<py::ssize_t> shape(blob.shape().begin(), blob.shape().end());
  if (blob.count() == 0 && !shape.empty()) return py::array_t<float>(shape);
  float* values = kGradient ? dcn::BlobDiff(blob) : dcn::BlobData(blob);
  using Memory = shared_ptr<SyncedMemory>;
  const py::capsule owner(new Memory(kGradient ? blob.diff() : blob.data()),
                          [](void* it) { delete static_cast<Memory*>(it); });
  return py::array_t<float>(shape, values, owner);
}

vector<int> ShapeOf(const py::args& sides) {
  vector<int> shape;
  for (const py::handle side : sides) {
    const Py_ssize_t size = PyNumber_AsSsize_t(side.ptr(), PyExc_ValueError);
    if (size == -1 && PyErr_Occurred()) throw py::error_already_set();
    if (size != int(size)) throw py::value_error("blob size exceeds INT_MAX");
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

void DefineBlobs(py::module_& module) {
  using Floats = Blob<float>;
  py::class_<Floats, shared_ptr<Floats>>(module, "Blob", py::dynamic_attr())
      .def_property_readonly("shape", [](const Floats& it) { return it.shape(); })
      .def_property_readonly("num", &Floats::num)
      .def_property_readonly("channels", &Floats::channels)
      .def_property_readonly("height", &Floats::height)
      .def_property_readonly("width", &Floats::width)
      .def_property_readonly("count", [](const Floats& it) { return it.count(); })
      .def("reshape", [](Floats& it, const py::args& sides) { it.Reshape(ShapeOf(sides)); })
#ifndef CPU_ONLY
      .def_property_readonly("_gpu_data_ptr",
                             [](Floats& it) { return uintptr_t(it.mutable_gpu_data()); })
      .def_property_readonly("_gpu_diff_ptr",
                             [](Floats& it) { return uintptr_t(it.mutable_gpu_diff()); })
#endif
      .def_property_readonly("data", &View<false>)
      .def_property_readonly("diff", &View<true>);

  py::bind_vector<Blobs>(module, "BlobVec").def("add_blob", [](Blobs& it, const py::args& sides) {
    it.emplace_back(new Floats(ShapeOf(sides)));
  });
}

}  // namespace caffe::binding

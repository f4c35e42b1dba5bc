#include <fstream>

#include "binding.hpp"
#include "caffe/layers/memory_data_layer.hpp"
#include "caffe/parallel.hpp"
#include "caffe/util/io.hpp"

namespace caffe::binding {
namespace {

using Network = Net<float>;

string Readable(const Path& file) {
  if (!std::ifstream(file)) throw std::runtime_error("Could not open file " + file.string());
  return file;
}

shared_ptr<Network> Open(const Path& definition, int phase, int level,
                         const std::optional<vector<string>>& stages,
                         const std::optional<Path>& weights) {
  CHECK(Phase_IsValid(phase)) << "phase must be caffe.TRAIN or caffe.TEST";
  shared_ptr<Network> net(
      new Network(Readable(definition), Phase(phase), level, stages ? &*stages : nullptr));
  if (weights) net->CopyTrainedLayersFrom(Readable(*weights));
  return net;
}

void Save(const Network& net, const Path& file) {
  NetParameter stored;
  net.ToProto(&stored, false);
  WriteProtoToBinaryFile(stored, file.string());
}

float* Samples(py::array& array, const string& name, std::array<int, 3> shape) {
  const bool fits = array.ndim() == 4 && std::equal(shape.begin(), shape.end(), array.shape() + 1);
  if (!fits) throw std::runtime_error(name + " must be 4-d, with the layer's channels and size");
  if (!py::isinstance<py::array_t<float, py::array::c_style>>(array)) {
    throw std::runtime_error(name + " must be float32 and C contiguous");
  }
  return static_cast<float*>(const_cast<void*>(array.data()));
}

void SetInputArrays(Network& net, py::array data, py::array labels) {
  auto* layer =
      net.layers().empty() ? nullptr : dynamic_cast<MemoryDataLayer<float>*>(net.layers()[0].get());
  if (!layer) throw std::runtime_error("set_input_arrays needs a first layer of type MemoryData");
  float* values = Samples(data, "data array", {layer->channels(), layer->height(), layer->width()});
  float* classes = Samples(labels, "labels array", {1, 1, 1});
  if (data.shape(0) != labels.shape(0) || data.shape(0) % layer->batch_size() != 0) {
    throw std::runtime_error("data and labels must have one length, a multiple of the batch size");
  }
  layer->Reset(values, classes, data.shape(0));
}

// As in Caffe, a callback is never deleted.
struct LayerCallback : Network::Callback {
  explicit LayerCallback(py::function call) : call(std::move(call)) {}
  void run(int layer) override { call(layer); }
  py::function call;
};

template <void (Network::*kAdd)(Network::Callback*)>
void AddCallback(Network& net, py::function call) {
  (net.*kAdd)(new LayerCallback(std::move(call)));
}

}  // namespace

void DefineNets(py::module_& module) {
  using namespace py::literals;
  py::class_<Network, shared_ptr<Network>>(module, "Net", py::dynamic_attr())
      .def(py::init(&Open), "network_file"_a, "phase"_a, "level"_a = 0, "stages"_a = py::none(),
           "weights"_a = py::none())
      .def(py::init([](const Path& definition, const Path& weights, int phase) {
        return Open(definition, phase, 0, {}, weights);
      }))
      .def("_forward", &Network::ForwardFromTo)
      .def("_backward", &Network::BackwardFromTo)
      .def("reshape", &Network::Reshape)
      .def("clear_param_diffs", &Network::ClearParamDiffs)
      .def("copy_from",
           [](Network& it, const Path& file) { it.CopyTrainedLayersFrom(Readable(file)); })
      .def("share_with",
           [](Network& it, const Network& other) { it.ShareTrainedLayersWith(&other); })
      .def("save", &Save)
      .def("save_hdf5", [](const Network& it, const Path& file) { it.ToHDF5(file); })
      .def("load_hdf5",
           [](Network& it, const Path& file) { it.CopyTrainedLayersFromHDF5(Readable(file)); })
      .def("_set_input_arrays", &SetInputArrays, py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("_bottom_ids", &Network::bottom_ids)
      .def("_top_ids", &Network::top_ids)
      .def_property_readonly("layers", &Network::layers)
      .def_property_readonly("_blobs", &Network::blobs)
      .def_property_readonly("_blob_names", &Network::blob_names)
      .def_property_readonly("_blob_loss_weights", &Network::blob_loss_weights)
      .def_property_readonly("_layer_names", &Network::layer_names)
      .def_property_readonly("_inputs", &Network::input_blob_indices)
      .def_property_readonly("_outputs", &Network::output_blob_indices)
      .def("before_forward", &AddCallback<&Network::add_before_forward>)
      .def("after_forward", &AddCallback<&Network::add_after_forward>)
      .def("before_backward", &AddCallback<&Network::add_before_backward>)
#ifdef USE_NCCL
      .def(
          "after_backward", [](Network& it, NCCL<float>& nccl) { it.add_after_backward(&nccl); },
          py::keep_alive<1, 2>())
#endif
      .def("after_backward", &AddCallback<&Network::add_after_backward>);
}

}  // namespace caffe::binding

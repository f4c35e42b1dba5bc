// Runs one layer in float or double for probe.py, on a chosen SIMD target and thread count.
#include <google/protobuf/text_format.h>
#include <omp.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "caffe/layer.hpp"
#include "caffe/layer_factory.hpp"
#include "simd/dispatch.hpp"
// Only after our choice of targets.
#include "hwy/targets.h"

namespace {

struct Array {
  int axes;
  const int* shape;
  void* data;
  void* diff;
  int propagate_down;
};

template <typename T>
std::unique_ptr<caffe::Blob<T>> Wrap(const Array& array) {
  auto blob =
      std::make_unique<caffe::Blob<T>>(std::vector<int>(array.shape, array.shape + array.axes));
  if (blob->count() > 0) {
    blob->data()->set_cpu_data(array.data);
    blob->diff()->set_cpu_data(array.diff);
  }
  return blob;
}

// `arrays` holds the bottoms, the parameters and the tops, in that order.
template <typename T>
void Run(const caffe::LayerParameter& param, const Array* arrays, int bottoms, int parameters,
         int tops) {
  const auto layer = caffe::LayerRegistry<T>::CreateLayer(param);
  std::vector<std::unique_ptr<caffe::Blob<T>>> owned;
  std::vector<caffe::Blob<T>*> bottom;
  std::vector<bool> propagate_down;
  for (int i = 0; i < bottoms; ++i, ++arrays) {
    bottom.push_back(owned.emplace_back(Wrap<T>(*arrays)).get());
    propagate_down.push_back(arrays->propagate_down);
  }
  for (int i = 0; i < parameters; ++i, ++arrays) {
    layer->blobs().emplace_back(Wrap<T>(*arrays).release());
    layer->set_param_propagate_down(i, arrays->propagate_down);
  }
  std::vector<caffe::Blob<T>*> top;
  std::vector<int> room;
  for (int i = 0; i < tops; ++i) {
    top.push_back(owned.emplace_back(Wrap<T>(arrays[i])).get());
    room.push_back(top[i]->count());
  }
  layer->SetUp(bottom, top);
  layer->Forward(bottom, top);
  for (int i = 0; i < tops; ++i) {  // a top that has grown on the way has memory of its own
    if (room[i] > 0 && top[i]->count() == room[i])
      caffe::caffe_copy(room[i], top[i]->cpu_data(), static_cast<T*>(arrays[i].data));
  }
  layer->Backward(top, propagate_down, bottom);
}

}  // namespace

extern "C" {

int64_t simd_targets() { return hwy::SupportedTargets() & HWY_TARGETS; }

const char* simd_target_name(int64_t target) { return hwy::TargetName(target); }

// For all kernels from now on. A target or thread count of 0 restores the default.
void configure(int64_t target, int threads) {
  static const int default_threads = omp_get_max_threads();
  omp_set_num_threads(threads ? threads : default_threads);
  hwy::SetSupportedTargetsForTest(target);
}

// Returns an error message or null.
const char* run_layer(const char* prototxt, int is_double, const Array* arrays, int bottoms,
                      int parameters, int tops) {
  static std::string error;
  error.clear();
  caffe::LayerParameter param;
  if (!google::protobuf::TextFormat::ParseFromString(prototxt, &param)) return "bad prototxt";
  try {
    (is_double ? Run<double> : Run<float>)(param, arrays, bottoms, parameters, tops);
  } catch (const std::exception& exception) {
    error = exception.what();
  }
  return error.empty() ? nullptr : error.c_str();
}

}  // extern "C"

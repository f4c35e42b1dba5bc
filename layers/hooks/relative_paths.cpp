#include "caffe/dcn/relative_paths.hpp"

#include <filesystem>

namespace caffe::dcn {
namespace {

// An absolute path stays as it is.
void Resolve(const std::string& prototxt, std::string* path) {
  *path = std::filesystem::absolute(prototxt).parent_path() / *path;
}

}  // namespace

void ResolvePaths(const std::string& prototxt, NetParameter* net) {
  for (LayerParameter& layer : *net->mutable_layer()) {
    if (layer.has_image_sample_data_param()) {
      Resolve(prototxt, layer.mutable_image_sample_data_param()->mutable_source());
    }
  }
}

void ResolvePaths(const std::string& prototxt, SolverParameter* solver) {
  if (!solver->relative_to_solver()) return;
  if (solver->has_net()) Resolve(prototxt, solver->mutable_net());
  if (solver->has_train_net()) Resolve(prototxt, solver->mutable_train_net());
  if (solver->has_snapshot_prefix()) Resolve(prototxt, solver->mutable_snapshot_prefix());
  for (std::string& path : *solver->mutable_test_net()) Resolve(prototxt, &path);
  for (std::string& path : *solver->mutable_weights()) Resolve(prototxt, &path);
}

}  // namespace caffe::dcn

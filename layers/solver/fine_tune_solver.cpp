#include "caffe/dcn/fine_tune_solver.hpp"

#include <boost/algorithm/string.hpp>
#include <cmath>
#include <filesystem>
#include <random>
#include <utility>
#include <vector>

#include "caffe/dcn/errors.hpp"
#include "caffe/layers/image_sample_data_layer.hpp"
#include "caffe/util/format.hpp"
#include "caffe/util/io.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

SolverParameter ForBaseSolver(SolverParameter param) {
  if (param.snapshot_format() != SolverParameter::BINARYPROTO) {
    throw std::invalid_argument("the FineTune solver needs snapshot_format BINARYPROTO");
  }
  const fs::path prefix = param.snapshot_prefix();
  if (prefix.has_parent_path()) fs::create_directories(prefix.parent_path());
  param.set_snapshot_prefix(dcn::PartialPrefix(prefix));
  param.clear_weights();
  return param;
}

// Caffe splits `weights` at commas, even those in a folder's name.
vector<string> WeightFiles(const SolverParameter& param) {
  vector<string> files;
  for (const string& entry : param.weights()) {
    vector<string> parts{entry};
    if (!fs::exists(entry)) boost::split(parts, entry, boost::is_any_of(","));
    for (string& part : parts) {
      if (parts.size() > 1) boost::trim(part);
      if (!fs::exists(part)) throw std::invalid_argument("no weights file " + part);
      files.push_back(part);
    }
  }
  return files;
}

// Caffe says nothing of a layer that no file had weights for. It shows in the values: all zero,
// where no filler asked for that.
template <typename Dtype>
bool IsUnloaded(Layer<Dtype>& layer) {
  const LayerParameter& p = layer.layer_param();
  if (p.batch_norm_param().use_global_stats()) return layer.blobs()[2]->asum_data() == 0;
  const auto lacks_filler = [](bool present, const auto& param) {
    return present && !param.has_weight_filler();
  };
  return (lacks_filler(p.has_convolution_param(), p.convolution_param()) ||
          lacks_filler(p.has_deformable_convolution_param(), p.deformable_convolution_param()) ||
          lacks_filler(p.has_inner_product_param(), p.inner_product_param())) &&
         !layer.blobs().empty() && layer.blobs()[0]->asum_data() == 0;
}

// Snapshots hold no random state, so that of a pass follows from its number, on any rank.
void Reseed(int64_t solver_seed, uint64_t pass) {
  if (solver_seed < 0) return;
  std::seed_seq seeds{uint32_t(solver_seed), uint32_t(pass), uint32_t(pass >> 32)};
  uint32_t seed;
  seeds.generate(&seed, &seed + 1);
  Caffe::set_random_seed(seed);
}

}  // namespace

template <typename Dtype>
FineTuneSolver<Dtype>::FineTuneSolver(const SolverParameter& param)
    : SGDSolver<Dtype>(ForBaseSolver(param)), snapshot_prefix_(param.snapshot_prefix()) {
  for (const string& file : WeightFiles(param)) {
    LOG(INFO) << "Finetuning from " << file;
    this->net_->CopyTrainedLayersFrom(file);
    for (const auto& net : this->test_nets_) net->CopyTrainedLayersFrom(file);
  }
  this->add_callback(this);
}

template <typename Dtype>
void FineTuneSolver<Dtype>::on_start() {
  if (!lock_ && !snapshot_prefix_.empty() && Caffe::root_solver()) lock_.emplace(snapshot_prefix_);
  vector<string> unloaded;
  for (const auto& layer : this->net_->layers()) {
    if (auto* data = dynamic_cast<ImageSampleDataLayer<Dtype>*>(layer.get())) {
      data->Seek(uint64_t(this->iter_) * this->param_.iter_size());
      data->on_batch = [seed = this->param_.random_seed()](uint64_t pass) { Reseed(seed, pass); };
    }
    if (!weights_checked_ && IsUnloaded(*layer)) unloaded.push_back(layer->layer_param().name());
  }
  if (!unloaded.empty()) {
    throw std::invalid_argument("these layers received no weights and have no weight_filler: " +
                                boost::join(unloaded, ", "));
  }
  weights_checked_ = true;

  const uint64_t passes = uint64_t(this->iter_) * this->param_.iter_size();
  Reseed(this->param_.random_seed(), passes * Caffe::solver_count() + Caffe::solver_rank());
}

// This comes before the ranks average their gradients, so none of them takes a bad step.
template <typename Dtype>
void FineTuneSolver<Dtype>::on_gradients_ready() {
  if (!std::isfinite(this->smoothed_loss_)) {
    throw std::runtime_error(dcn::Concat("the loss is ", this->smoothed_loss_, " at iteration ",
                                         this->iter_,
                                         "; earlier snapshots are untouched. Try a lower base_lr"));
  }
}

template <typename Dtype>
void FineTuneSolver<Dtype>::ApplyUpdate() {
  // Caffe limits the sum over iter_size, but the mean over ranks. Ours is the mean over both.
  const float limit = this->param_.clip_gradients();
  this->param_.set_clip_gradients(limit * this->param_.iter_size());
  // GetLearningRate is not virtual, but every policy is proportional to base_lr.
  const float base_lr = this->param_.base_lr();
  const uint32_t step = this->iter_ + 1, warmup = this->param_.warmup_iter();
  if (step <= warmup) {
    const bool constant = this->param_.has_warmup_lr();
    this->param_.set_base_lr(constant ? this->param_.warmup_lr() : base_lr * step / warmup);
  }
  SGDSolver<Dtype>::ApplyUpdate();
  this->param_.set_base_lr(base_lr);
  this->param_.set_clip_gradients(limit);
}

template <typename Dtype>
void FineTuneSolver<Dtype>::SnapshotSolverState(const string& partial_model) {
  const string stem = snapshot_prefix_ + "_iter_" + format_int(this->iter_);
  SGDSolver<Dtype>::SnapshotSolverState(fs::path(stem + ".caffemodel").filename());
  if (began_at_) dcn::SetAside(snapshot_prefix_, *std::exchange(began_at_, std::nullopt));
  // In this order, there is no moment with weights that training cannot resume from.
  dcn::Publish(this->SnapshotFilename(".solverstate"), stem + ".solverstate");
  dcn::Publish(partial_model, stem + ".caffemodel");
  LOG(INFO) << "Saved " << stem << ".caffemodel and .solverstate";
}

template <typename Dtype>
void FineTuneSolver<Dtype>::RestoreSolverStateFromBinaryProto(const string& state_file) {
  SolverState state;
  if (!fs::exists(state_file) || !ReadProtoFromBinaryFile(state_file, &state) ||
      size_t(state.history_size()) != this->history_.size()) {
    throw std::invalid_argument(state_file + " is not a solver state of this network");
  }
  const fs::path model =
      fs::path(state_file).parent_path() / fs::path(state.learned_net()).filename();
  if (!fs::is_regular_file(model)) {
    throw std::invalid_argument(state_file + " needs its weights beside it, in " + model.string());
  }
  this->net_->CopyTrainedLayersFrom(model.string());
  began_at_ = this->iter_ = state.iter();
  this->current_step_ = state.current_step();
  for (size_t i = 0; i < this->history_.size(); ++i) this->history_[i]->FromProto(state.history(i));
}

INSTANTIATE_CLASS(FineTuneSolver);
REGISTER_SOLVER_CLASS(FineTune);

}  // namespace caffe

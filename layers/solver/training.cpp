#include "caffe/dcn/training.hpp"

#include <boost/algorithm/string.hpp>
#include <cmath>
#include <filesystem>
#include <random>
#include <set>

#include "caffe/dcn/errors.hpp"
#include "caffe/dcn/ranks.hpp"
#include "caffe/layers/image_sample_data_layer.hpp"
#include "caffe/sgd_solvers.hpp"
#include "caffe/util/io.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace caffe::dcn {
namespace {

namespace fs = std::filesystem;

// Snapshots hold no random state, so that of a pass follows from its number, on any rank.
void Reseed(int64_t solver_seed, uint64_t pass) {
  if (solver_seed < 0) return;
  std::seed_seq seeds{uint32_t(solver_seed), uint32_t(pass), uint32_t(pass >> 32)};
  uint32_t seed;
  seeds.generate(&seed, &seed + 1);
  Caffe::set_random_seed(seed);
}

template <typename Dtype>
string LossesNotFinite(const Net<Dtype>& net) {
  vector<string> names;
  for (size_t i = 0; i < net.blob_loss_weights().size(); ++i) {
    if (net.blob_loss_weights()[i] != 0 && !std::isfinite(net.blobs()[i]->asum_data())) {
      names.push_back("'" + net.blob_names()[i] + "'");
    }
  }
  return names.empty() ? "their sum" : boost::join(names, ", ");
}

// Caffe skips the layers that a file lacks, which would resume them from their fillers.
template <typename Dtype>
void CopyAllLayers(const string& file, Net<Dtype>& net) {
  NetParameter stored;
  ReadNetParamsFromBinaryFileOrDie(file, &stored);
  std::set<string> names;
  for (const LayerParameter& layer : stored.layer()) names.insert(layer.name());
  for (const auto& layer : net.layers()) {
    if (!layer->blobs().empty() && !names.count(layer->layer_param().name())) {
      throw std::invalid_argument(Concat(file, " has no weights for '", layer->layer_param().name(),
                                         "'; resume from another snapshot"));
    }
  }
  net.CopyTrainedLayersFrom(stored);
}

}  // namespace

vector<string> WeightFiles(const string& entry) {
  vector<string> files{entry};
  if (!fs::exists(entry)) boost::split(files, entry, boost::is_any_of(","));
  for (string& file : files) {
    if (!fs::exists(file)) boost::trim(file);
    if (!fs::exists(file)) throw std::invalid_argument("no weights file " + file);
  }
  return files;
}

template <typename Dtype>
Training<Dtype>::Training(Solver<Dtype>& solver)
    : solver_(solver), full_rate_(solver.param_.base_lr()), files_(solver.param_) {
  FitToRanks(&solver.param_);
  if (solver.param_.has_warmup_lr() && !solver.param_.warmup_iter()) {
    throw std::invalid_argument("warmup_lr needs a warmup_iter");
  }
}

template <typename Dtype>
void Training<Dtype>::NetsAreReady() {
  for (const auto& layer : solver_.net_->layers()) {
    if (!layer->layer_param().has_offset_rate()) continue;
    // A pass's gradient must become a unit step before the ranks average it.
    Require(!solver_.param_.has_layer_wise_reduce() || !solver_.param_.layer_wise_reduce(),
            layer->layer_param(), "offset_rate needs layer_wise_reduce: false");
    solver_.param_.set_layer_wise_reduce(false);
  }
}

// Made on first use, since solvers such as Adam add to the history in their constructors.
template <typename Dtype>
OffsetSteps<Dtype>& Training<Dtype>::offset_steps() {
  if (!offset_steps_) {
    History none;
    auto* descent = dynamic_cast<SGDSolver<Dtype>*>(&solver_);
    offset_steps_.emplace(*solver_.net_, descent ? const_cast<History&>(descent->history()) : none);
  }
  return *offset_steps_;
}

template <typename Dtype>
void Training<Dtype>::BeginStep() {
  passes_ = 0;
  offset_steps().BeginStep();
  if (Caffe::root_solver()) files_.Lock();
  const int64_t seed = solver_.param_.random_seed();
  const uint64_t passes = uint64_t(solver_.iter_) * solver_.param_.iter_size();
  for (const auto& layer : solver_.net_->layers()) {
    if (auto* data = dynamic_cast<ImageSampleDataLayer<Dtype>*>(layer.get())) {
      data->Seek(passes);
      data->on_batch = [seed](uint64_t pass) { Reseed(seed, pass); };
    }
  }
  Reseed(seed, passes * Caffe::solver_count() + Caffe::solver_rank());
}

// It throws before the ranks average their gradients, so none of them takes a bad step.
template <typename Dtype>
Dtype Training<Dtype>::Pass() {
  const int iteration = solver_.iter_, every = solver_.param_.display();
  const bool first = passes_++ == 0, display = every && iteration % every == 0;
  if (first) watch_.BeforePass(*solver_.net_, iteration, display);
  offset_steps().BeforePass();
  const Dtype loss = solver_.net_->ForwardBackward();
  if (!std::isfinite(loss)) {
    throw std::runtime_error(Concat("the loss is ", loss, " at iteration ", solver_.iter_, ", in ",
                                    LossesNotFinite(*solver_.net_),
                                    "; earlier snapshots are untouched. Try a lower base_lr"));
  }
  if (first) watch_.AfterPass(*solver_.net_, iteration, display);
  offset_steps().AfterPass();
  return loss;
}

template <typename Dtype>
void Training<Dtype>::StepOffsets(Dtype rate) {
  offset_steps().Apply(full_rate_ ? rate / full_rate_ : 0);
}

template <typename Dtype>
Dtype Training<Dtype>::WarmedUp(Dtype rate) const {
  const SolverParameter& p = solver_.param_;
  const uint32_t step = solver_.iter_ + 1;
  if (step > p.warmup_iter() || rate == 0) return rate;
  return p.has_warmup_lr() ? rate / p.base_lr() * p.warmup_lr() : rate * step / p.warmup_iter();
}

template <typename Dtype>
void Training<Dtype>::Snapshot() {
  offset_steps();
  SolverParameter& p = solver_.param_;
  const bool hdf5 = p.snapshot_format() == SolverParameter::HDF5;
  files_.Save(solver_.iter_, hdf5 ? ".h5" : "", [&](const string& partial, const string& model) {
    // Caffe names both files after this setting.
    const std::shared_ptr<void> restore(
        nullptr, [&, prefix = p.snapshot_prefix()](void*) { p.set_snapshot_prefix(prefix); });
    p.set_snapshot_prefix(partial);
    hdf5 ? solver_.SnapshotToHDF5() : solver_.SnapshotToBinaryProto();
    solver_.SnapshotSolverState(p.relative_to_solver() ? fs::path(model).filename().string()
                                                       : model);
  });
}

template <typename Dtype>
void Training<Dtype>::ReadState(const string& state_file, const History& history,
                                SolverState* state) {
  offset_steps();
  bool fits = fs::exists(state_file) && ReadProtoFromBinaryFile(state_file, state) &&
              state->has_iter() && size_t(state->history_size()) == history.size();
  for (size_t i = 0; fits && i < history.size(); ++i) {
    fits = history[i]->ShapeEquals(state->history(i));
  }
  if (!fits) {
    throw std::invalid_argument(state_file +
                                " is not a solver state of this network and type of solver");
  }
  solver_.iter_ = state->iter();
  if (state->has_learned_net()) RestoreWeights(state_file, state->learned_net());
  state->clear_learned_net();
}

template <typename Dtype>
void Training<Dtype>::RestoreWeights(const string& state_file, const string& learned_net) {
  offset_steps();
  const fs::path named = learned_net,
                 beside = fs::path(state_file).parent_path() / named.filename();
  const fs::path model = fs::exists(beside) || !named.has_parent_path() ? beside : named;
  if (!fs::is_regular_file(model)) {
    throw std::invalid_argument(state_file + " needs its weights beside it, in " + beside.string());
  }
  if (model.extension() == ".h5") {
    solver_.net_->CopyTrainedLayersFrom(model.string());
  } else {
    CopyAllLayers(model.string(), *solver_.net_);
  }
  files_.ResumeFrom(state_file, solver_.iter_);
}

template class Training<float>;
template class Training<double>;

}  // namespace caffe::dcn

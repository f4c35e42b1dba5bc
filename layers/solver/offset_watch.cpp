#include "caffe/dcn/offset_watch.hpp"

#include <cmath>
#include <iomanip>

#include "caffe/dcn/steered_layer.hpp"

namespace caffe::dcn {
namespace {

// One tiny or odd image must not stop a training, so a layer has to be lost at several looks.
constexpr int kLookEvery = 10, kLooks = 3;
constexpr double kLost = 0.75;

}  // namespace

template <typename Dtype>
void OffsetWatch<Dtype>::BeforePass(const Net<Dtype>& net, int iteration, bool display) {
  for (const auto& layer : net.layers()) {
    if (auto* steered = dynamic_cast<SteeredLayer*>(layer.get())) {
      steered->watched = display || iteration % kLookEvery == 0;
      steered->summary.reset();
    }
  }
}

template <typename Dtype>
void OffsetWatch<Dtype>::AfterPass(const Net<Dtype>& net, int iteration, bool display) {
  for (const auto& layer : net.layers()) {
    auto* steered = dynamic_cast<SteeredLayer*>(layer.get());
    if (!steered || !steered->summary) continue;
    steered->watched = false;
    const OffsetSummary& summary = *steered->summary;
    const string& name = layer->layer_param().name();
    const double left = double(summary.left_map) / std::max<int64_t>(summary.began_on_map, 1);
    LOG_IF(INFO, display && Caffe::root_solver())
        << "    Offsets of " << name << ": size " << std::setprecision(3) << summary.size << ", "
        << 100 * left << "% have left the map";
    if (iteration % kLookEvery != 0) continue;
    times_lost_[name] = left > kLost ? times_lost_[name] + 1 : 0;
    // Samples at NaN read zeros, so the loss stays finite.
    if (times_lost_[name] >= kLooks || !std::isfinite(summary.size)) {
      Fail(layer->layer_param(), std::lround(100 * left),
           "% of its samples have left the map at iteration ", iteration,
           "; earlier snapshots are untouched. Try a lower offset_rate or lr_mult for its offsets");
    }
  }
}

template class OffsetWatch<float>;
template class OffsetWatch<double>;

}  // namespace caffe::dcn

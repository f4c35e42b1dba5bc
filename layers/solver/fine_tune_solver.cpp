#include <boost/algorithm/string.hpp>
#include <vector>

#include "caffe/sgd_solvers.hpp"

namespace caffe {
namespace {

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

}  // namespace

// SGD with momentum that refuses to start with unloaded layers, and clips the mean gradient of a
// step, however its passes are spread over ranks.
template <typename Dtype>
class FineTuneSolver : public SGDSolver<Dtype>, private Solver<Dtype>::Callback {
 public:
  explicit FineTuneSolver(const SolverParameter& param) : SGDSolver<Dtype>(param) {
    this->add_callback(this);
  }
  const char* type() const override { return "FineTune"; }

  void ApplyUpdate() override {
    // Caffe limits the sum over iter_size, but the mean over ranks.
    const float limit = this->param_.clip_gradients();
    this->param_.set_clip_gradients(limit * this->param_.iter_size());
    SGDSolver<Dtype>::ApplyUpdate();
    this->param_.set_clip_gradients(limit);
  }

 private:
  void on_start() override {
    if (weights_checked_) return;
    vector<string> unloaded;
    for (const auto& layer : this->net_->layers()) {
      if (IsUnloaded(*layer)) unloaded.push_back(layer->layer_param().name());
    }
    if (!unloaded.empty()) {
      throw std::invalid_argument("these layers received no weights and have no weight_filler: " +
                                  boost::join(unloaded, ", "));
    }
    weights_checked_ = true;
  }
  void on_gradients_ready() override {}

  bool weights_checked_ = false;
};

REGISTER_SOLVER_CLASS(FineTune);

}  // namespace caffe

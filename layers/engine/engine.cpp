#include "caffe/dcn/engine.hpp"

#include <algorithm>
#include <optional>

#include "blob_lending.hpp"
#include "caffe/dcn/errors.hpp"
#include "caffe/kernels/descent.hpp"
#include "caffe/kernels/switches.hpp"

namespace caffe::dcn {
namespace {

class CpuEngine : public Engine<float> {
 public:
  explicit CpuEngine(Net<float>& net) : Engine(net), nodes_(MakeNodes(net)) {}

  float Forward(int layer, LayerSpan pass) override {
    if (Caffe::mode() != Caffe::CPU) return Engine::Forward(layer, pass);
    const Step& step = StepOf(layer, pass);
    if (step.begin() != &nodes_[layer]) return 0;
    for (const Node& n : step) {
      // Its own Forward reshapes any other layer, and a Python layer may count the calls.
      const bool needs_shape = n.op != Op::kOther || (lending_ && LendsTo(n));
      if (needs_shape) InLayer(n.layer.layer_param(), [&] { n.layer.Reshape(n.bottom, n.top); });
    }
    if (lending_) lending_->BeforeForward(step);
    const float loss = step.Forward();
    if (lending_) lending_->AfterForward(step);
    return loss;
  }

  void Backward(int layer, LayerSpan pass) override {
    if (Caffe::mode() != Caffe::CPU) return Engine::Backward(layer, pass);
    const Step& step = StepOf(layer, pass);
    // Net skips the layers that need no backward pass, so a step goes with the first that does.
    const Node* turn =
        std::find_if(step.begin(), step.end(), [](auto& n) { return n.needs_backward; });
    if ((turn == step.end() ? step.begin() : turn) != &nodes_[layer]) return;
    if (lending_) lending_->BeforeBackward(step);
    step.Backward();
    if (lending_) lending_->AfterBackward(step);
  }

  void ReuseMemory(const vector<string>& keep) override {
    lending_ = BlobLending(net_, nodes_, keep);
    steps_.clear();
  }

  bool ClearGradients() override {
    if (Caffe::mode() != Caffe::CPU) return false;
    vector<Parameter> parameters;
    for (Blob<float>* blob : net_.learnable_params()) {
      parameters.push_back({blob->count(), blob->mutable_cpu_diff()});
    }
    ClearDiffs(parameters);
    return true;
  }

  bool Descend(const SolverParameter& solver, float rate,
               const vector<shared_ptr<Blob<float>>>& history) override {
    if (Caffe::mode() != Caffe::CPU || solver.regularization_type() != "L2") return false;
    vector<Parameter> parameters;
    for (size_t i = 0; i < net_.learnable_params().size(); ++i) {
      Blob<float>& blob = *net_.learnable_params()[i];
      parameters.push_back({blob.count(), blob.mutable_cpu_diff(), blob.mutable_cpu_data(),
                            history[i]->mutable_cpu_data(), rate * net_.params_lr()[i],
                            solver.weight_decay() * net_.params_weight_decay()[i]});
    }
    float scale = 1.f / solver.iter_size();
    if (const float limit = solver.clip_gradients(); limit >= 0) {
      if (const double norm = GradientNorm(parameters); norm > limit) {
        LOG(INFO) << "Gradient clipping: L2 norm " << norm << " > " << limit;
        scale *= limit / norm;
      }
    }
    dcn::Descend(parameters, scale, solver.momentum());
    return true;
  }

 private:
  bool LendsTo(const Node& n) const {
    return std::any_of(n.top.begin(), n.top.end(),
                       [&](auto* top) { return lending_->Covers(top); });
  }

  const Step& StepOf(int layer, LayerSpan pass) {
    if (steps_.empty() || pass.first != planned_.first || pass.last != planned_.last) {
      const auto hidden = [&](const Blob<float>* blob) {
        return lending_ && lending_->Covers(blob);
      };
      const Node* end = nodes_.data() + pass.last + 1;
      steps_.clear();
      for (const Node* next = &nodes_[pass.first]; next != end; next = steps_.back().end()) {
        const Step step(next, end, hidden);
        steps_.insert(steps_.end(), step.end() - step.begin(), step);
      }
      planned_ = pass;
    }
    return steps_[layer - pass.first];
  }

  vector<Node> nodes_;
  std::optional<BlobLending> lending_;
  LayerSpan planned_{};
  vector<Step> steps_;  // that of each layer of the planned pass
};

}  // namespace

template <typename Dtype>
Dtype Engine<Dtype>::Forward(int layer, LayerSpan /*pass*/) {
  return net_.layers()[layer]->Forward(net_.bottom_vecs()[layer], net_.top_vecs()[layer]);
}

template <typename Dtype>
void Engine<Dtype>::Backward(int layer, LayerSpan /*pass*/) {
  net_.layers()[layer]->Backward(net_.top_vecs()[layer], net_.bottom_need_backward()[layer],
                                 net_.bottom_vecs()[layer]);
}

template <typename Dtype>
std::unique_ptr<Engine<Dtype>> MakeEngine(Net<Dtype>& net) {
  if constexpr (std::is_same_v<Dtype, float>) {
    if (EngineIsOn()) return std::make_unique<CpuEngine>(net);
  }
  return std::make_unique<Engine<Dtype>>(net);
}

template class Engine<float>;
template class Engine<double>;
template std::unique_ptr<Engine<float>> MakeEngine(Net<float>&);
template std::unique_ptr<Engine<double>> MakeEngine(Net<double>&);

}  // namespace caffe::dcn

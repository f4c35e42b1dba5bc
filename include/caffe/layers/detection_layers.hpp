// The layers that turn maps into boxes, and boxes into training targets. All take one image.
#ifndef CAFFE_DETECTION_LAYERS_HPP_
#define CAFFE_DETECTION_LAYERS_HPP_

#include <vector>

#include "caffe/dcn/forward_only_layer.hpp"
#include "caffe/dcn/two_device_layer.hpp"
#include "caffe/kernels/anchors.hpp"
#include "caffe/kernels/box_sampling.hpp"
#include "caffe/kernels/proposals.hpp"

namespace caffe {

// Bottoms: probabilities, deltas and im_info. Tops: the best regions, and optionally their scores
// and their probabilities by class.
template <typename Dtype>
class ProposalLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "Proposal"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override {
    ForwardOn({false}, bottom, top);
  }
  void Forward_gpu(const Blobs& bottom, const Blobs& top) override {
    ForwardOn({true}, bottom, top);
  }

 private:
  void ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top);
  void ReshapeTops(const Blobs& top, int rois) const;

  dcn::Anchors<Dtype> anchors_;
  dcn::ProposalRules rules_;
  int classes_ = 0;
};

// Bottoms: a map of the anchors' size, gt_boxes and im_info. Tops: each anchor's label, deltas and
// their weights, and optionally weights that normalise.
template <typename Dtype>
class AnchorTargetLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "AnchorTarget"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;

 private:
  dcn::Anchors<Dtype> anchors_;
  dcn::SamplingRules rules_;
  dcn::Deltas<Dtype> deviations_;
};

// Bottoms: regions and gt_boxes. Tops: a draw from both, with labels, deltas and their weights.
template <typename Dtype>
class ProposalTargetLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "ProposalTarget"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;

 private:
  void ReshapeTops(const Blobs& top, int rois) const;

  dcn::SamplingRules rules_;
  dcn::Deltas<Dtype> deviations_;
};

// Online hard example mining. Bottoms: scores, predicted deltas, labels, target deltas and their
// weights. Tops: the labels and weights, with all but the regions of highest loss switched off.
template <typename Dtype>
class BoxAnnotatorOHEMLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "BoxAnnotatorOHEM"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;

 private:
  Dtype Loss(const Blobs& bottom, int roi) const;
};

// Bottoms: regions, any number of deltas for each, and im_info. Top: the boxes, on the image.
template <typename Dtype>
class DecodeBoxesLayer : public ForwardOnlyLayer<Dtype> {
 public:
  using typename ForwardOnlyLayer<Dtype>::Blobs;
  using ForwardOnlyLayer<Dtype>::ForwardOnlyLayer;

  void LayerSetUp(const Blobs& bottom, const Blobs& top) override;
  void Reshape(const Blobs& bottom, const Blobs& top) override;
  const char* type() const override { return "DecodeBoxes"; }

 protected:
  void Forward_cpu(const Blobs& bottom, const Blobs& top) override;

 private:
  dcn::Deltas<Dtype> deviations_;
};

}  // namespace caffe

#endif  // CAFFE_DETECTION_LAYERS_HPP_

#include "caffe/layers/detection_layers.hpp"
#include "inputs.hpp"

namespace caffe {

template <typename Dtype>
void ProposalLayer<Dtype>::LayerSetUp(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  const ProposalParameter& p = layer.proposal_param();
  dcn::RequireBottoms(layer, bottom, 3, 3, "probabilities, deltas and im_info");
  dcn::RequireNewTops(layer, bottom, top, 1, 3);
  anchors_ = dcn::ReadAnchors<Dtype>(layer, p);
  rules_ = {.min_size = dcn::InRange(layer, "min_size", p.min_size(), 0, INT_MAX),
            .before_nms = dcn::InRange(layer, "pre_nms_topn", p.pre_nms_topn(), 1, INT_MAX),
            .after_nms = dcn::InRange(layer, "post_nms_topn", p.post_nms_topn(), 1, INT_MAX),
            .nms_threshold = dcn::Fraction(layer, "nms_thresh", p.nms_thresh()),
            .py_faster_rcnn = p.py_faster_rcnn()};
}

template <typename Dtype>
void ProposalLayer<Dtype>::Reshape(const Blobs& bottom, const Blobs& top) {
  const LayerParameter& layer = this->layer_param_;
  dcn::FitAnchors(layer, *bottom[0], anchors_);
  const int shapes = anchors_.per_cell(), channels = bottom[0]->shape(1);
  classes_ = channels / shapes;
  dcn::Require(classes_ >= 2 && channels % shapes == 0, layer, "the probabilities must have ",
               shapes, " channels for each of 2 or more classes, got ", channels);
  dcn::RequireShape(layer, "the deltas", *bottom[1],
                    {1, 4 * shapes, anchors_.height, anchors_.width});
  dcn::RequireImageInfo(layer, *bottom[2]);
  ReshapeTops(top, 1);  // until the boxes are counted
}

template <typename Dtype>
void ProposalLayer<Dtype>::ReshapeTops(const Blobs& top, int rois) const {
  const int columns[] = {5, 1, classes_};
  for (size_t i = 0; i < top.size(); ++i)
    dcn::ReshapeTop(this->layer_param_, top[i], {rois, columns[i]});
}

template <typename Dtype>
void ProposalLayer<Dtype>::ForwardOn(Device<Dtype> device, const Blobs& bottom, const Blobs& top) {
  const auto image = dcn::ReadImageInfo(this->layer_param_, *bottom[2], dcn::WholeMap(anchors_));
  ReshapeTops(top, std::min(rules_.after_nms, anchors_.count()));
  const auto values = [&](size_t i) {
    return i < top.size() ? device.mutable_data(top[i]) : nullptr;
  };
  const int rois = DCN_KERNEL(device, Propose)(
      anchors_, rules_, {device.data(bottom[0]), device.data(bottom[1]), classes_, image},
      {values(0), values(1), values(2)});
  ReshapeTops(top, std::max(rois, 1));  // a blob that shrinks keeps its values
  if (rois > 0) return;
  // Caffe's own layers refuse an empty blob, so the whole image stands in, with no score.
  for (Blob<Dtype>* blob : top) dcn::Filled(blob, 0);
  dcn::Box<Dtype>{0, 0, image.width - 1, image.height - 1}.Write(top[0]->mutable_cpu_data() + 1);
}

INSTANTIATE_CLASS(ProposalLayer);
REGISTER_LAYER_CLASS(Proposal);

}  // namespace caffe

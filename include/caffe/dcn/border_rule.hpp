#ifndef CAFFE_DCN_BORDER_RULE_HPP_
#define CAFFE_DCN_BORDER_RULE_HPP_

#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {

// Weights give other results under another border rule than their own. Our snapshots always name
// the rule, so a deformable layer that does not comes from an older port.
inline void RequireSameBorder(const LayerParameter& stored, const LayerParameter& layer) {
  if (stored.type() != "DeformableConvolution" || layer.type() != stored.type()) return;
  using Settings = DeformableConvolutionParameter;
  const Settings &theirs = stored.deformable_convolution_param(),
                 &ours = layer.deformable_convolution_param();
  const Settings::Border trained = theirs.has_border() ? theirs.border() : Settings::ORIGINAL_2017;
  if (trained == ours.border()) return;
  const std::string name = Settings::Border_Name(trained);
  if (theirs.has_border() || ours.has_border()) {
    Fail(layer, "its weights were trained with border: ", name,
         ". Set that in the prototxt, or let caffe-dcn import convert both files");
  }
  LOG(WARNING) << "The weights of '" << layer.name() << "' name no border rule. If they are from "
               << "an older port, set border: " << name << " in the prototxt";
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_BORDER_RULE_HPP_

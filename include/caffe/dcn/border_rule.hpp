// Weights give other results under another border rule than their own.
#ifndef CAFFE_DCN_BORDER_RULE_HPP_
#define CAFFE_DCN_BORDER_RULE_HPP_

#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {

// Our snapshots always name the rule, so a deformable layer that does not comes from an older port.
inline void RequireSameBorder(const LayerParameter& stored, const LayerParameter& layer) {
  if (stored.type() != "DeformableConvolution" || layer.type() != stored.type()) return;
  using Settings = DeformableConvolutionParameter;
  const Settings& theirs = stored.deformable_convolution_param();
  const Settings::Border trained = theirs.has_border() ? theirs.border() : Settings::ORIGINAL_2017;
  Require(trained == layer.deformable_convolution_param().border(), layer,
          theirs.has_border() ? "its weights were trained with"
                              : "its weights name no rule, like the older ports', which had",
          " border: ", Settings::Border_Name(trained),
          ". Set that in the prototxt, or let caffe-dcn import convert both files");
}

// An HDF5 file holds no settings at all.
inline void RequireNamedBorder(const LayerParameter& layer) {
  Require(
      layer.type() != "DeformableConvolution" || layer.deformable_convolution_param().has_border(),
      layer, "HDF5 weights do not say their border rule. In the prototxt, set border: ",
      "ORIGINAL_2017 if they are from an older port, and otherwise border: ZERO_PAD");
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_BORDER_RULE_HPP_

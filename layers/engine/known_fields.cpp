#include "known_fields.hpp"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "caffe/dcn/layer_checks.hpp"

namespace caffe::dcn {
namespace {

using Names = std::set<std::string>;

const Names kOfEveryLayer = {"name",           "type",        "bottom",  "top",
                             "phase",          "loss_weight", "param",   "blobs",
                             "propagate_down", "include",     "exclude", "offset_rate"};

// As in BVLC Caffe, by message.
const std::map<std::string, Names> kStockFields = {
    {"BatchNormParameter", {"use_global_stats", "moving_average_fraction", "eps"}},
    {"ConcatParameter", {"axis", "concat_dim"}},
    {"ConvolutionParameter",
     {"num_output", "bias_term", "pad", "kernel_size", "stride", "dilation", "pad_h", "pad_w",
      "kernel_h", "kernel_w", "stride_h", "stride_w", "group", "weight_filler", "bias_filler",
      "engine", "axis", "force_nd_im2col"}},
    {"CropParameter", {"axis", "offset"}},
    {"DropoutParameter", {"dropout_ratio"}},
    {"EltwiseParameter", {"operation", "coeff", "stable_prod_grad"}},
    {"InnerProductParameter",
     {"num_output", "bias_term", "weight_filler", "bias_filler", "axis", "transpose"}},
    {"LossParameter", {"ignore_label", "normalization", "normalize"}},
    {"PoolingParameter",
     {"pool", "pad", "pad_h", "pad_w", "kernel_size", "kernel_h", "kernel_w", "stride", "stride_h",
      "stride_w", "engine", "global_pooling", "round_mode"}},
    {"ReLUParameter", {"negative_slope", "engine"}},
    {"ScaleParameter", {"axis", "num_axes", "filler", "bias_term", "bias_filler"}},
    {"SoftmaxParameter", {"engine", "axis"}},
};

// A fork may also add a value to a list of choices, which BVLC numbers from 0.
const std::map<std::string, int> kStockChoices = {
    {"pool", 3}, {"round_mode", 2}, {"operation", 3}, {"normalization", 4}};

bool AllAmong(const google::protobuf::Message& settings, const Names& known) {
  for (const auto* field : SetFields(settings)) {
    const std::string name(field->name());
    const auto choices = kStockChoices.find(name);
    if (!known.count(name) ||
        (choices != kStockChoices.end() &&
         settings.GetReflection()->GetEnum(settings, field)->number() >= choices->second)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool HasOnlyKnownFields(const LayerParameter& layer) {
  for (const auto* field : SetFields(layer)) {
    if (kOfEveryLayer.count(std::string(field->name()))) continue;
    if (!field->message_type() || field->is_repeated()) return false;
    const auto stock = kStockFields.find(std::string(field->message_type()->name()));
    const bool known =
        stock == kStockFields.end()
            ? IsOwnSettings(layer, *field)
            : AllAmong(layer.GetReflection()->GetMessage(layer, field), stock->second);
    if (!known) return false;
  }
  return true;
}

}  // namespace caffe::dcn

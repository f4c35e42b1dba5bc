// Errors that name their layer.
#ifndef CAFFE_DCN_ERRORS_HPP_
#define CAFFE_DCN_ERRORS_HPP_

#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "caffe/dcn/checks.hpp"
#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

inline std::string ShapeText(const std::vector<int>& shape) {
  std::string text;
  for (int size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

// pycaffe raises this as a ValueError.
template <typename... Parts>
[[noreturn]] void Fail(const LayerParameter& layer, const Parts&... problem) {
  throw std::invalid_argument(Concat(layer.type(), " layer '", layer.name(), "': ", problem...));
}

template <typename... Parts>
void Require(bool condition, const LayerParameter& layer, const Parts&... problem) {
  if (!condition) Fail(layer, problem...);
}

// Adds the layer's name to any of Caffe's own checks that fails in `call`.
template <typename Call>
auto InLayer(const LayerParameter& layer, Call call) {
  try {
    return call();
  } catch (const FailedCheck& check) {
    Fail(layer, check.what());
  }
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ERRORS_HPP_

#ifndef CAFFE_DCN_ENGINE_KNOWN_FIELDS_HPP_
#define CAFFE_DCN_ENGINE_KNOWN_FIELDS_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

// False if a layer sets a field that the engine was not written for, such as a fork's `relu6`.
bool HasOnlyKnownFields(const LayerParameter& layer);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_ENGINE_KNOWN_FIELDS_HPP_

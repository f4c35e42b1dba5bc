#ifndef CAFFE_DCN_OFFSET_WATCH_HPP_
#define CAFFE_DCN_OFFSET_WATCH_HPP_

#include <map>
#include <string>

#include "caffe/net.hpp"

namespace caffe::dcn {

// Logs the size of each layer's offsets, and stops training when a layer has lost its samples.
template <typename Dtype>
class OffsetWatch {
 public:
  void BeforePass(const Net<Dtype>& net, int iteration, bool display);
  void AfterPass(const Net<Dtype>& net, int iteration, bool display);

 private:
  std::map<string, int> times_lost_;  // in a row
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_OFFSET_WATCH_HPP_

// What we add to pycaffe, in plain types, for our binding and for a tree's own alike.
#ifndef CAFFE_DCN_PYCAFFE_ADDITIONS_HPP_
#define CAFFE_DCN_PYCAFFE_ADDITIONS_HPP_

#include <string>

#include "caffe/dcn/gpus.hpp"
#include "caffe/net.hpp"

namespace caffe::dcn {

// These throw if the blob has given up that memory.
float* BlobData(Blob<float>& blob);
float* BlobDiff(Blob<float>& blob);

// `keep` has a blob's name on each line.
void ReuseMemory(Net<float>& net, const std::string& keep);

// Rewrites a file that holds a binary NetParameter, by Caffe's rules for old definitions.
void UpgradeNetFile(const std::string& path);

// Calls define(name, function) for each function of the module.
template <typename Define>
void DefineAdditions(Define define) {
  define("gpu_count", &GpuCount);
  define("switch_device", &SwitchDevice);
  define("reuse_memory", &ReuseMemory);
  define("upgrade_net_file", &UpgradeNetFile);
}

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_PYCAFFE_ADDITIONS_HPP_

#include "caffe/dcn/pycaffe_additions.hpp"

#include <sstream>

#include "caffe/util/io.hpp"
#include "caffe/util/upgrade_proto.hpp"

namespace caffe::dcn {

float* BlobData(Blob<float>& blob) {
  RequireUnreleased(blob, false);
  return blob.mutable_cpu_data();
}

float* BlobDiff(Blob<float>& blob) {
  RequireUnreleased(blob, true);
  return blob.mutable_cpu_diff();
}

void ReuseMemory(Net<float>& net, const string& keep) {
  vector<string> names;
  std::istringstream lines(keep);
  for (string name; std::getline(lines, name);) names.push_back(name);
  net.engine().ReuseMemory(names);
}

void UpgradeNetFile(const string& path) {
  NetParameter net;
  CHECK(ReadProtoFromBinaryFile(path, &net) && UpgradeNetAsNeeded(path, &net));
  WriteProtoToBinaryFile(net, path);
}

}  // namespace caffe::dcn

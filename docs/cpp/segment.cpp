// Runs a segmenter on an image of its mean colour, and prints the probabilities at one pixel.
//
// Usage: segment DEPLOY.prototxt WEIGHTS.caffemodel
#include <algorithm>
#include <caffe/net.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  caffe::Net<float> net(argv[1], caffe::TEST);
  net.CopyTrainedLayersFrom(argv[2]);

  // The input is BGR less the mean in run.json, so the mean colour is zero.
  caffe::Blob<float>& data = *net.blob_by_name("data");
  data.Reshape({1, 3, 33, 49});
  std::fill_n(data.mutable_cpu_data(), data.count(), 0.f);
  net.Forward();

  const caffe::Blob<float>& prob = *net.blob_by_name("prob");
  for (int label = 0; label < prob.channels(); ++label) {
    std::cout << prob.data_at(0, label, 16, 24) << '\n';
  }
}

// Caffe reads paths from the working directory, which ties a run folder to one place. Its prototxt
// readers call these, which change nothing unless the file uses our fields.
#ifndef CAFFE_DCN_RELATIVE_PATHS_HPP_
#define CAFFE_DCN_RELATIVE_PATHS_HPP_

#include <string>

#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

void ResolvePaths(const std::string& prototxt, NetParameter* net);
void ResolvePaths(const std::string& prototxt, SolverParameter* solver);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_RELATIVE_PATHS_HPP_

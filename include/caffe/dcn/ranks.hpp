#ifndef CAFFE_DCN_RANKS_HPP_
#define CAFFE_DCN_RANKS_HPP_

#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

// Suits a solver's settings to the number of GPUs or processes that train together.
void FitToRanks(SolverParameter* solver);

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_RANKS_HPP_

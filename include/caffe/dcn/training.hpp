#ifndef CAFFE_DCN_TRAINING_HPP_
#define CAFFE_DCN_TRAINING_HPP_

#include <optional>
#include <string>
#include <vector>

#include "caffe/dcn/offset_steps.hpp"
#include "caffe/dcn/offset_watch.hpp"
#include "caffe/dcn/snapshot_files.hpp"
#include "caffe/net.hpp"

namespace caffe {

template <typename Dtype>
class Solver;

namespace dcn {

// Caffe splits a solver's `weights` at commas, even those in a folder's name.
std::vector<std::string> WeightFiles(const std::string& entry);

// What a solver of any type gains through the calls that we add to Solver and SGDSolver:
//  - it warms the rate up over warmup_iter iterations;
//  - it stops at a loss that is not finite, and at offsets that have left the map;
//  - layers with an offset_rate take steps of their own;
//  - a snapshot takes its name only once it is whole, and resumes wherever it is moved;
//  - ImageSampleData layers and random choices resume exactly where they stopped.
template <typename Dtype>
class Training {
 public:
  using History = vector<shared_ptr<Blob<Dtype>>>;

  // Comes before the solver has its networks.
  explicit Training(Solver<Dtype>& solver);

  void NetsAreReady();
  void BeginStep();
  // One forward and backward pass. Returns the loss.
  Dtype Pass();
  Dtype WarmedUp(Dtype rate) const;
  // Comes before the solver's own update, at that rate.
  void StepOffsets(Dtype rate);

  void Snapshot();
  // Restores the weights too, and takes their name out of the state.
  void ReadState(const string& state_file, const History& history, SolverState* state);
  void RestoreWeights(const string& state_file, const string& learned_net);

 private:
  OffsetSteps<Dtype>& offset_steps();

  Solver<Dtype>& solver_;
  const Dtype full_rate_;  // pycaffe may change base_lr as a schedule
  SnapshotFiles files_;
  std::optional<OffsetSteps<Dtype>> offset_steps_;
  OffsetWatch<Dtype> watch_;
  int passes_ = 0;  // of this step
};

}  // namespace dcn
}  // namespace caffe

#endif  // CAFFE_DCN_TRAINING_HPP_

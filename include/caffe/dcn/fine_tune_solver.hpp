#ifndef CAFFE_DCN_FINE_TUNE_SOLVER_HPP_
#define CAFFE_DCN_FINE_TUNE_SOLVER_HPP_

#include <optional>
#include <string>

#include "caffe/dcn/snapshot_files.hpp"
#include "caffe/sgd_solvers.hpp"

namespace caffe {

// SGD with momentum, as in Caffe, and what a run folder needs besides:
//  - it warms the rate up over warmup_iter iterations;
//  - it clips the mean gradient of a step, however its passes are spread over ranks;
//  - it refuses to start with unloaded layers, and stops at a loss that is not finite;
//  - a snapshot takes its name only once it is whole, and resumes wherever it is moved;
//  - it sets the snapshots of an earlier attempt aside, rather than overwrite them;
//  - it refuses a snapshot prefix that another process trains with;
//  - ImageSampleData layers and random choices resume exactly where they stopped.
template <typename Dtype>
class FineTuneSolver : public SGDSolver<Dtype>, private Solver<Dtype>::Callback {
 public:
  explicit FineTuneSolver(const SolverParameter& param);
  const char* type() const override { return "FineTune"; }
  void ApplyUpdate() override;

 protected:
  void SnapshotSolverState(const string& partial_model) override;
  void RestoreSolverStateFromBinaryProto(const string& state_file) override;

 private:
  void on_start() override;
  void on_gradients_ready() override;

  const string snapshot_prefix_;
  std::optional<dcn::SnapshotLock> lock_;
  bool weights_checked_ = false;
  // Where this attempt began, until it has taken its first snapshot.
  std::optional<int> began_at_ = 0;
};

}  // namespace caffe

#endif  // CAFFE_DCN_FINE_TUNE_SOLVER_HPP_

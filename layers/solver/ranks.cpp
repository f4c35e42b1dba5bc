#include "caffe/dcn/ranks.hpp"

#include "caffe/common.hpp"

namespace caffe::dcn {

void FitToRanks(SolverParameter* solver) {
  // Reducing layer by layer refuses shared weights, is repeated for each pass of a step, and
  // would spread a failed rank's gradients before its loss has been checked.
  if (!solver->has_layer_wise_reduce() &&
      (solver->iter_size() > 1 || solver->type() == "FineTune" || solver->relative_to_solver())) {
    solver->set_layer_wise_reduce(false);
  }
  if (!solver->share_iter_size()) return;
  const int passes = solver->iter_size(), ranks = Caffe::solver_count();
  solver->set_iter_size((passes + ranks - 1) / ranks);
  solver->clear_share_iter_size();  // Caffe makes the other GPUs' solvers from this one
  LOG_IF(WARNING, passes % ranks != 0 && Caffe::root_solver())
      << ranks << " ranks cannot share iter_size " << passes << " evenly, so a step takes "
      << solver->iter_size() * ranks << " passes";
}

}  // namespace caffe::dcn

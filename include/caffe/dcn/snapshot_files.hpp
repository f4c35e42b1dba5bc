#ifndef CAFFE_DCN_SNAPSHOT_FILES_HPP_
#define CAFFE_DCN_SNAPSHOT_FILES_HPP_

#include <functional>
#include <string>

#include "caffe/proto/caffe.pb.h"

namespace caffe::dcn {

// The snapshots under one prefix. None is ever overwritten: those of an earlier attempt move to
// PREFIX_earlier_N. In a run folder they first stay in use until this attempt has got as far or has
// finished, and its own wait in PREFIX_unfinished_N.
class SnapshotFiles {
 public:
  // Writes both files under a partial prefix, given the name that the weights will have.
  using Writer = std::function<void(const std::string& partial_prefix, const std::string& model)>;

  explicit SnapshotFiles(const SolverParameter& solver);
  SnapshotFiles(const SnapshotFiles&) = delete;
  ~SnapshotFiles();

  // From now on no other process trains with this prefix. Deletes what a killed one left
  // unfinished.
  void Lock();
  void ResumeFrom(const std::string& state_file, int iteration);
  // `ending` follows .caffemodel and .solverstate.
  void Save(int iteration, const std::string& ending, const Writer& write);

 private:
  void TakeOver();

  const SolverParameter& solver_;
  int lock_ = -1;
  int own_until_ = 0;    // later snapshots are another attempt's
  std::string waiting_;  // the folder of this attempt's, while they wait
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SNAPSHOT_FILES_HPP_

#ifndef CAFFE_DCN_SNAPSHOT_FILES_HPP_
#define CAFFE_DCN_SNAPSHOT_FILES_HPP_

#include <string>

namespace caffe::dcn {

// Caffe writes snapshots in place, so it is given this prefix, which no finished one has.
std::string PartialPrefix(const std::string& prefix);

// Gives a file its final name, once it is on the disk.
void Publish(const std::string& partial, const std::string& finished);

// Moves the snapshots after `iteration` into a new folder PREFIX_earlier_N.
void SetAside(const std::string& prefix, int iteration);

// While it lives, no other process trains with this prefix. It deletes the partial files that a
// killed one left.
class SnapshotLock {
 public:
  explicit SnapshotLock(const std::string& prefix);
  SnapshotLock(const SnapshotLock&) = delete;
  ~SnapshotLock();

 private:
  int file_;
};

}  // namespace caffe::dcn

#endif  // CAFFE_DCN_SNAPSHOT_FILES_HPP_

#include "caffe/dcn/snapshot_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <boost/algorithm/string.hpp>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> SnapshotsAfter(const std::string& prefix, int iteration) {
  const fs::path stem = fs::absolute(prefix + "_iter_");
  std::vector<fs::path> later;
  for (const fs::path& file : fs::directory_iterator(stem.parent_path())) {
    const bool is_snapshot =
        boost::starts_with(file.string(), stem.string()) &&
        (file.extension() == ".caffemodel" || file.extension() == ".solverstate");
    if (is_snapshot && std::atol(file.c_str() + stem.string().size()) > iteration)
      later.push_back(file);
  }
  return later;
}

}  // namespace

std::string PartialPrefix(const std::string& prefix) {
  return fs::path(prefix).replace_filename("." + fs::path(prefix).filename().string());
}

void Publish(const std::string& partial, const std::string& finished) {
  // Otherwise a power cut could leave the new name on an empty file.
  const int file = open(partial.c_str(), O_RDONLY);
  const int error = file < 0 || fsync(file) != 0 ? errno : 0;
  if (file >= 0) close(file);
  if (error) throw std::system_error(error, std::generic_category(), "cannot save " + finished);
  fs::rename(partial, finished);
}

void SetAside(const std::string& prefix, int iteration) {
  const std::vector<fs::path> later = SnapshotsAfter(prefix, iteration);
  if (later.empty()) return;
  fs::path folder;
  for (int n = 1; !fs::create_directory(folder = Concat(prefix, "_earlier_", n));) ++n;
  for (const fs::path& file : later) fs::rename(file, folder / file.filename());
  LOG(WARNING) << "Moved the snapshots of an earlier attempt to " << folder;
}

SnapshotLock::SnapshotLock(const std::string& prefix) {
  const std::string path = PartialPrefix(prefix) + ".lock";
  file_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file_ < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
  // lockf belongs to the process, so a Python session may make a solver again.
  if (lockf(file_, F_TLOCK, 0) != 0 && (errno == EACCES || errno == EAGAIN)) {
    close(file_);
    throw std::runtime_error(prefix + " is being trained already");
  }
  for (const fs::path& partial : SnapshotsAfter(PartialPrefix(prefix), -1)) fs::remove(partial);
}

SnapshotLock::~SnapshotLock() { close(file_); }

}  // namespace caffe::dcn

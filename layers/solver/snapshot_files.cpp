#include "caffe/dcn/snapshot_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <boost/algorithm/string.hpp>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <system_error>

#include "caffe/common.hpp"
#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

namespace fs = std::filesystem;

constexpr char kEarlier[] = "_earlier_", kUnfinished[] = "_unfinished_";

fs::path FolderOf(const fs::path& prefix) {
  return prefix.has_parent_path() ? prefix.parent_path() : ".";
}

// Caffe writes snapshots in place, so it is given this prefix, which no finished one has.
fs::path Partial(const fs::path& prefix) {
  return prefix.parent_path() / ("." + prefix.filename().string());
}

std::multimap<int, fs::path> SnapshotsAfter(const fs::path& prefix, int iteration) {
  const std::string stem = prefix.filename().string() + "_iter_";
  std::multimap<int, fs::path> later;
  for (const fs::path& file : fs::directory_iterator(FolderOf(prefix))) {
    const std::string name = file.filename();
    const fs::path kind = (file.extension() == ".h5" ? file.stem() : file).extension();
    if (!boost::starts_with(name, stem) || (kind != ".caffemodel" && kind != ".solverstate")) {
      continue;
    }
    if (const int number = std::atoi(&name[stem.size()]); number > iteration) {
      later.emplace(number, file);
    }
  }
  return later;
}

fs::path NewFolder(const std::string& stem) {
  fs::path folder;
  for (int n = 1; !fs::create_directory(folder = Concat(stem, n));) ++n;
  return folder;
}

// Otherwise a power cut could leave the new name on an empty file.
void Flush(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY);
  const int error = file < 0 || fsync(file) != 0 ? errno : 0;
  if (file >= 0) close(file);
  if (error) throw std::system_error(error, std::generic_category(), "cannot save " + path);
}

}  // namespace

SnapshotFiles::SnapshotFiles(const SolverParameter& solver) : solver_(solver) {
  std::error_code reported_when_writing;
  fs::create_directories(FolderOf(solver.snapshot_prefix()), reported_when_writing);
}

SnapshotFiles::~SnapshotFiles() {
  if (lock_ >= 0) close(lock_);
}

void SnapshotFiles::Lock() {
  const std::string& prefix = solver_.snapshot_prefix();
  const bool saves = !prefix.empty() && (solver_.snapshot() || solver_.snapshot_after_train());
  if (lock_ >= 0 || !saves || access(FolderOf(prefix).c_str(), W_OK) != 0) return;
  const std::string path = Partial(prefix).string() + ".lock";
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
  // lockf belongs to the process, so a Python session may make a solver again.
  if (lockf(file, F_TLOCK, 0) != 0 && (errno == EACCES || errno == EAGAIN)) {
    close(file);
    throw std::runtime_error(prefix + " is being trained already");
  }
  lock_ = file;
  for (const auto& partial : SnapshotsAfter(Partial(prefix), -1)) fs::remove(partial.second);
}

void SnapshotFiles::ResumeFrom(const std::string& state_file, int iteration) {
  const fs::path prefix = solver_.snapshot_prefix(),
                 folder = fs::absolute(state_file).parent_path();
  own_until_ = iteration;
  waiting_.clear();
  std::error_code elsewhere;
  if (boost::starts_with(folder.filename().string(), prefix.filename().string() + kUnfinished) &&
      fs::equivalent(folder / "..", FolderOf(prefix), elsewhere)) {
    const auto waiting = SnapshotsAfter(folder / prefix.filename(), -1);
    if (waiting.empty() || waiting.rbegin()->first > iteration) return;
    waiting_ = folder;
    own_until_ = waiting.begin()->first - 1;
  }
}

void SnapshotFiles::Save(int iteration, const std::string& ending, const Writer& write) {
  const fs::path prefix = solver_.snapshot_prefix();
  const auto name = [&](const fs::path& start, const char* kind) {
    return Concat(start.string(), "_iter_", iteration, kind, ending);
  };
  write(Partial(prefix), name(prefix, ".caffemodel"));
  // In this order, there is no moment with weights that training cannot resume from.
  const auto kinds = {".solverstate", ".caffemodel"};
  for (const char* kind : kinds) Flush(name(Partial(prefix), kind));

  const auto others = SnapshotsAfter(prefix, own_until_);
  const bool waits = solver_.relative_to_solver() && iteration < solver_.max_iter() &&
                     !others.empty() && iteration < others.rbegin()->first;
  if (!waits) {
    TakeOver();
    own_until_ = iteration;
  } else if (waiting_.empty()) {
    waiting_ = NewFolder(prefix.string() + kUnfinished);
  }
  const fs::path place = waits ? waiting_ / prefix.filename() : prefix;
  for (const char* kind : kinds) fs::rename(name(Partial(prefix), kind), name(place, kind));
  LOG(INFO) << "Saved " << name(place, ".caffemodel") << " and .solverstate" << ending;
  LOG_IF(WARNING, waits) << "An earlier attempt reached iteration " << others.rbegin()->first
                         << ". Its snapshots stay in use until this one gets as far, or finishes";
}

void SnapshotFiles::TakeOver() {
  const fs::path prefix = solver_.snapshot_prefix();
  const auto move = [](const std::multimap<int, fs::path>& files, const fs::path& folder) {
    for (const auto& file : files) fs::rename(file.second, folder / file.second.filename());
  };
  if (const auto others = SnapshotsAfter(prefix, own_until_); !others.empty()) {
    const fs::path folder = NewFolder(prefix.string() + kEarlier);
    move(others, folder);
    LOG(WARNING) << "Moved the snapshots of an earlier attempt to " << folder;
  }
  if (waiting_.empty()) return;
  move(SnapshotsAfter(waiting_ / prefix.filename(), -1), FolderOf(prefix));
  std::error_code holds_other_files;
  fs::remove(waiting_, holds_other_files);
  waiting_.clear();
}

}  // namespace caffe::dcn

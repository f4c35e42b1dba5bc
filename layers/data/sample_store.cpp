#include "caffe/dcn/sample_store.hpp"

#include <lmdb.h>

#include <filesystem>
#include <stdexcept>

#include "caffe/dcn/errors.hpp"

namespace caffe::dcn {
namespace {

void Check(int status) {
  if (status != MDB_SUCCESS) throw std::runtime_error(mdb_strerror(status));
}

// Reading past the end of a mapped file is a bus error, so a partial copy must be caught first.
void RequireWholeFile(MDB_env* environment, const std::filesystem::path& folder) {
  MDB_envinfo info;
  MDB_stat stat;
  Check(mdb_env_info(environment, &info));
  Check(mdb_env_stat(environment, &stat));
  if (std::filesystem::file_size(folder / "data.mdb") < (info.me_last_pgno + 1) * stat.ms_psize) {
    throw std::runtime_error("data.mdb is truncated");
  }
}

}  // namespace

SampleStore::SampleStore(const std::string& path)
    : environment_(nullptr, mdb_env_close), transaction_(nullptr, mdb_txn_abort) {
  MDB_env* environment;
  Check(mdb_env_create(&environment));
  environment_.reset(environment);
  // Without a lock file, it opens on read-only disks and more than once in a process.
  Check(mdb_env_open(environment, path.c_str(), MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS, 0));
  RequireWholeFile(environment, path);

  MDB_txn* transaction;
  Check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
  transaction_.reset(transaction);
  MDB_dbi database;
  Check(mdb_dbi_open(transaction, nullptr, 0, &database));
  MDB_cursor* cursor;
  Check(mdb_cursor_open(transaction, database, &cursor));
  MDB_val key, value;
  int status;
  while ((status = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) == MDB_SUCCESS) {
    records_.emplace_back(static_cast<const char*>(value.mv_data), value.mv_size);
  }
  mdb_cursor_close(cursor);
  if (status != MDB_NOTFOUND) Check(status);
  if (records_.empty()) throw std::runtime_error("it has no records");
}

ImageSample SampleStore::Read(size_t index) const {
  ImageSample sample;
  if (!sample.ParseFromArray(records_[index].data(), records_[index].size()) ||
      sample.image().empty()) {
    throw std::runtime_error(Concat("record ", index, " is not an ImageSample"));
  }
  return sample;
}

}  // namespace caffe::dcn

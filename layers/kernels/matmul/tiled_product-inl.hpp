// A threaded matrix product whose right factor is made, and whose result is used, a tile at a time.
// Convolutions are such products, so they need neither a column buffer nor a second pass.
#if defined(CAFFE_KERNELS_TILED_PRODUCT_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_KERNELS_TILED_PRODUCT_INL_HPP_
#undef CAFFE_KERNELS_TILED_PRODUCT_INL_HPP_
#else
#define CAFFE_KERNELS_TILED_PRODUCT_INL_HPP_
#endif

#include <omp.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/scratch.hpp"
#include "matmul/tile_product-inl.hpp"
#include "simd/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::dcn::HWY_NAMESPACE {

constexpr int kTileColumns = 64;

// `tasks` independent results of (rows, columns), each the sum of `terms` products of one depth.
struct ProductShape {
  int tasks, terms, rows, columns, depth;
  // If set, runs of this many rows meet in the output, so one thread takes all of their columns.
  int row_unit = 0;
};

// A Job provides these, where a tile's rows are kTileColumns apart:
//   Strided<const float> Left(task, term)
//   void Pack(task, term, Range depth, Range columns, float* tile, float* spare tile)
//   void Expect(task, Range rows, Range columns), a chance to prefetch for the next one
//   void Finish(task, Range rows, Range columns, const float* tile of sums)
template <typename Job>
class TiledProduct {
 public:
  TiledProduct(const ProductShape& shape, const Job& job)
      : s_(shape), job_(job), workers_(omp_get_max_threads()) {
    const int vectors = DivideUp(s_.columns, kFloats);
    tiles_ = DivideUp(s_.columns, kTileColumns);
    // Narrower tiles are worth it, if they then share out evenly.
    const int even = RoundUp(tiles_, EvenShares(threads(), s_.tasks));
    if (!s_.row_unit && 4 * even <= 5 * tiles_ && even <= vectors) tiles_ = even;
    column_shares_ = s_.row_unit ? 1 : tiles_;
    row_unit_ = s_.row_unit ? s_.row_unit : kRowBlock;
    const int64_t items = int64_t{s_.tasks} * column_shares_;
    row_shares_ = items >= 8 * threads() ? 1 : EvenShares(threads(), items);
    row_shares_ = std::min(row_shares_, DivideUp(s_.rows, row_unit_));
    chunks_ = DivideUp(s_.depth, kChunkDepth);
  }

  void Claim(Scratch& scratch) {
    for (Worker& w : workers_) {
      w.tile = scratch.Take<float>(kChunkDepth * kTileColumns);
      w.spare = scratch.Take<float>(kChunkDepth * kTileColumns);
      w.sums = scratch.Take<float>(size_t(one_pass() ? kRowBlock : s_.rows) * kTileColumns);
    }
  }

  void Run() const {
    // No value depends on who computes it, so a thread that runs ahead may take more.
#pragma omp parallel for schedule(guided) collapse(3) num_threads(threads())
    for (int task = 0; task < s_.tasks; ++task) {
      for (int row_share = 0; row_share < row_shares_; ++row_share) {
        for (int column_share = 0; column_share < column_shares_; ++column_share) {
          const Range units = Range{0, DivideUp(s_.rows, row_unit_)}.Share(row_share, row_shares_);
          const Range tiles = Range{0, tiles_}.Share(column_share, column_shares_);
          for (int tile = tiles.begin; tile < tiles.end; ++tile) {
            const Range vectors = Range{0, DivideUp(s_.columns, kFloats)}.Share(tile, tiles_);
            RunTile(workers_[omp_get_thread_num()], task, units.Times(row_unit_, s_.rows),
                    vectors.Times(kFloats, s_.columns));
          }
        }
      }
    }
  }

 private:
  // A packed tile stays in the second-level cache, and a block of sums in the first.
  static constexpr int kChunkDepth = 512, kRowBlock = 24;

  struct Worker {
    float *tile, *spare, *sums;
  };

  int threads() const { return workers_.size(); }
  bool one_pass() const { return chunks_ == 1 && s_.terms == 1; }

  void RunTile(const Worker& w, int task, Range rows, Range columns) const {
    for (int term = 0; term < s_.terms; ++term) {
      const Strided<const float> left = job_.Left(task, term);
      for (int chunk = 0; chunk < chunks_; ++chunk) {
        const Range depth = Range{0, s_.depth}.Share(chunk, chunks_);
        const bool last = term == s_.terms - 1 && chunk == chunks_ - 1;
        job_.Pack(task, term, depth, columns, w.tile, w.spare);
        for (int first = rows.begin; first < rows.end; first += kRowBlock) {
          const Range block = Range{first, first + kRowBlock}.Within(rows);
          float* sums = w.sums + (one_pass() ? 0 : size_t(first) * kTileColumns);
          if (last) job_.Expect(task, block, columns);
          Multiply(TileProduct<float>{.rows = block.size(),
                                      .depth = depth.size(),
                                      .vectors = DivideUp(columns.size(), kFloats),
                                      .a = left[first] + depth.begin,
                                      .a_row_stride = left.stride,
                                      .a_depth_stride = 1,
                                      .b = w.tile,
                                      .c = sums,
                                      .stride = kTileColumns,
                                      .accumulate = term > 0 || chunk > 0});
          if (last) job_.Finish(task, block, columns, sums);
        }
      }
    }
  }

  const ProductShape s_;
  const Job& job_;
  std::vector<Worker> workers_;
  int tiles_, chunks_, row_unit_, row_shares_, column_shares_;
};

template <typename Job>
void RunProduct(const ProductShape& shape, const Job& job) {
  TiledProduct<Job> product(shape, job);
  Scratch::Provide([&](Scratch& scratch) { product.Claim(scratch); });
  product.Run();
}

// The same, when the job's `left` is first to be made from the transposes of `matrices` arrays.
template <typename Job>
void RunTransposedProduct(const ProductShape& shape, const float* arrays, int matrices, Job job) {
  TiledProduct<Job> product(shape, job);
  // An odd number of vectors, so that rows fall on different cache sets.
  Strided<float> left{nullptr, (DivideUp(shape.depth, kFloats) | 1) * kFloats};
  Scratch::Provide([&](Scratch& scratch) {
    product.Claim(scratch);
    left.values = scratch.Take<float>(left.stride * shape.rows * matrices);
  });
  constexpr int kSide = 128;
#pragma omp parallel for collapse(3)
  for (int matrix = 0; matrix < matrices; ++matrix) {
    for (int k = 0; k < shape.depth; k += kSide) {
      for (int row = 0; row < shape.rows; row += kSide) {
        const float* from = arrays + (size_t(matrix) * shape.depth + k) * shape.rows + row;
        TransposeBlock({from, shape.rows}, std::min(kSide, shape.depth - k),
                       std::min(kSide, shape.rows - row),
                       {left[matrix * shape.rows + row] + k, left.stride});
      }
    }
  }
  job.left = {left.values, left.stride};
  product.Run();
}

// Packs a tile from the rows of a matrix.
HWY_INLINE void PackRowsOf(Strided<const float> matrix, Range depth, Range columns, float* tile) {
  constexpr int kAhead = 8;
  for (int k = depth.begin; k < depth.end; ++k, tile += kTileColumns) {
    Prefetch(matrix[k + kAhead] + columns.begin, columns.size());
    CopyPadded(matrix[k] + columns.begin, columns.size(), tile);
  }
}

// Packs a tile from the transpose of a matrix.
HWY_INLINE void PackColumnsOf(Strided<const float> matrix, Range depth, Range columns,
                              float* tile) {
  TransposeBlock({matrix[columns.begin] + depth.begin, matrix.stride}, columns.size(), depth.size(),
                 {tile, kTileColumns});
}

// The end of a job whose results are matrices, one below the other.
struct MatrixOutput {
  Strided<float> out;
  int rows_per_task;
  bool accumulate;

  HWY_INLINE void Expect(int task, Range rows, Range columns) const {
    for (int row = rows.begin; row < rows.end; ++row) {
      Prefetch(out[task * rows_per_task + row] + columns.begin, columns.size());
    }
  }
  void Finish(int task, Range rows, Range columns, const float* sums) const {
    for (int row = rows.begin; row < rows.end; ++row, sums += kTileColumns) {
      float* to = out[task * rows_per_task + row] + columns.begin;
      accumulate ? AddRun(sums, columns.size(), to) : CopyRun(sums, columns.size(), to);
    }
  }
};

}  // namespace caffe::dcn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // once per SIMD target

#include "caffe/kernels/proposals.hpp"

#include <vector>

#include "boxes/candidates.hpp"
#include "caffe/kernels/box_overlaps.hpp"

namespace caffe::dcn {

template <typename T>
int Propose(const Anchors<T>& anchors, const ProposalRules& rules, const ProposalInputs<T>& in,
            const ProposalTops<T>& top) {
  const Candidates<T> candidates(anchors, anchors.shapes.data(), rules, in);
  const int count = candidates.count();
  std::vector<Box<T>> boxes(count);
  std::vector<T> scores(count);
#pragma omp parallel for
  for (int i = 0; i < count; ++i) scores[i] = candidates.Decide(i, boxes[i]);

  const std::vector<int> best = Best(scores.data(), count, rules.before_nms);
  int rows = 0;
  for (const int i : Suppress(boxes.data(), best, T(rules.nms_threshold), rules.after_nms)) {
    candidates.Write(i, boxes[i], top, rows++);
  }
  return rows;
}

template int Propose(const Anchors<float>&, const ProposalRules&, const ProposalInputs<float>&,
                     const ProposalTops<float>&);
template int Propose(const Anchors<double>&, const ProposalRules&, const ProposalInputs<double>&,
                     const ProposalTops<double>&);

}  // namespace caffe::dcn

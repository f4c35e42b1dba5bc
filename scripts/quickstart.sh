#!/usr/bin/env bash
# From a fresh machine to a trained deformable segmenter and detector, their scores and pictures.
#
# Usage: scripts/quickstart.sh [DIR]   (default: a new folder under runs/)
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
"$root/scripts/setup.sh" quickstart
PATH=$root/.venv/bin:$PATH

out=${1:-$root/runs/quickstart}
if [[ $# == 0 ]]; then
  number=1
  while [[ -e $out ]]; do out=$root/runs/quickstart-$((++number)); done
elif [[ -e $out && $(ls -A "$out") ]]; then
  echo "quickstart: $out is not empty; name a new folder." >&2
  exit 1
fi

step() {
  printf '\n$ %s\n' "$*"
  "$@"
}

step python "$root/scripts/fashion_scenes.py" "$out/data"
for model in deeplab rfcn; do
  run=$out/$model
  step caffe-dcn new $model --data "$out/data" --out "$run" --backbone resnet18 \
    --iterations "${QUICKSTART_ITERATIONS:-1200}"
  # Caffe's whole log goes to the run folder; every hundredth loss and any error is shown.
  step caffe train -solver "$run/solver.prototxt" 2>&1 | tee "$run/train.log" |
    sed -nuE '/^(\$ |[EF][0-9]{4})/p; s/.*\] (Iteration ([0-9]+0)?0)\b.*(, loss = .*)/\1\3/p'
  step caffe-dcn evaluate "$run"
  options=()
  [[ $model == rfcn ]] && options=(--min-score 0.3) # so short a training leaves it unsure
  step caffe-dcn predict "$run" "$out"/data/val/000[0-7].png --out "$out/pictures/$model" \
    "${options[@]}"
done

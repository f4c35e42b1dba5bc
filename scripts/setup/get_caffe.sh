#!/usr/bin/env bash
# Unpacks BVLC Caffe into the given folder, for a build by pip that was given no CAFFE_ROOT.
set -euo pipefail
for part in common packages debian_source caffe_source; do
  source "$(dirname "${BASH_SOURCE[0]}")/$part.sh"
done
log=$1.log
unpack_caffe "$1"

# Gets BVLC Caffe as Debian's source package.

caffe_archive=caffe_1.0.0+git20180821.99bd997.orig.tar.gz
caffe_sha256=e0eb3f06794f7402c77b7dec8e8480273ee1a1bb192e9122b621a69d4147ad0c

is_caffe_archive() { [[ -f $1 && $(sha256sum <"$1") == "$caffe_sha256 "* ]]; }

# Signatures are not checked, as the suite's key may be retired; the archive's checksum is.
download_caffe() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" && download_source bullseye caffe '[trusted=yes]' &&
    is_caffe_archive "$caffe_archive" && mv "$caffe_archive" "$1"
)

unpack_caffe() {
  local tree=$1 cache=${XDG_CACHE_HOME:-$HOME/.cache}/caffe-dcn
  [[ -d $tree ]] && return
  if ! is_caffe_archive "$cache/$caffe_archive"; then
    say "Downloading BVLC Caffe"
    mkdir -p "$cache"
    logged download_caffe "$cache/$caffe_archive" ||
      die "could not get Debian's source package of Caffe from this machine's mirror." \
        "Use a checkout instead:" \
        "  git clone https://github.com/BVLC/caffe ~/caffe && export CAFFE_ROOT=~/caffe"
  fi
  rm -rf "$tree.partial" && mkdir "$tree.partial"
  tar -xf "$cache/$caffe_archive" -C "$tree.partial" --no-same-owner
  mv "$tree.partial" "$tree"
}

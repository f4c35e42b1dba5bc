# Installs the system packages that are missing.

build_packages=(
  ca-certificates cmake fonts-unifont g++ ninja-build pkg-config protobuf-compiler
  libboost-filesystem-dev libboost-thread-dev
  libgflags-dev libgoogle-glog-dev libhdf5-dev libhwy-dev liblmdb-dev libprotobuf-dev
  libopenblas-openmp-dev libopencv-core-dev libopencv-imgcodecs-dev libopencv-imgproc-dev
)

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
  command -v apt-get >/dev/null ||
    die "this script needs apt (Debian 12 or 13). See docs/install.md for other systems."
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local by_hand="As root, run: apt-get install --no-install-recommends ${missing[*]}"
  ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; } ||
    die "packages are missing, and installing them needs root or sudo." "$by_hand"
  say "Installing ${missing[*]}"
  # One unreachable third-party source fails the update, though Debian's own lists are fine.
  logged as_root apt-get update || true
  logged as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends "${missing[@]}" ||
    die "apt could not install the missing packages." "$by_hand"
}

# Downloads Debian's source packages from the mirror that this machine already uses.

debian_mirrors() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u; }

# Takes a suite, a package and optionally apt's options for the source line, and writes to the
# current folder. A private source list and state leave the system's apt untouched, and need no root.
download_source() (
  state=$(mktemp -d)
  trap 'rm -rf "$state"' EXIT
  mkdir -p "$state/lists/partial" || exit
  apt=(apt-get -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state")
  [[ $(debian_mirrors) ]] || as_root apt-get update
  for mirror in $(debian_mirrors); do
    echo "deb-src ${3:-} $mirror $1 main" >"$state/sources.list"
    "${apt[@]}" update && "${apt[@]}" source --download-only "$2" && exit
  done
  exit 1
)

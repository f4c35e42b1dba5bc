# Shared by the steps of scripts/setup.sh.

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'setup: %s\n' "$@" >&2
  exit 1
}

# Runs a command with its output in build/setup.log, and shows the end of that if it fails.
logged() {
  "$@" >>"$log" 2>&1 || {
    tail -n 40 "$log" >&2
    return 1
  }
}

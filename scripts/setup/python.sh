# Chooses the Python that .venv is made from.

is_current_python() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null; }

# Prints the real path of $PYTHON, or else of the first on the PATH that is new enough. Tools such as
# pyenv follow .python-version, so it looks from the checkout.
find_python() (
  cd "$root"
  candidates=(python3 python3.14 python3.15)
  [[ ${PYTHON:-} ]] && candidates=("$PYTHON")
  for python in "${candidates[@]}"; do
    if is_current_python "$python"; then
      exec "$python" -c 'import os, sys; print(os.path.realpath(sys.executable))'
    fi
  done
  die "this needs Python 3.14 or later, with its headers, and found none${PYTHON:+ at PYTHON=$PYTHON}." \
    "Install one, for instance by pyenv, uv or conda, and put it on the PATH or name it in PYTHON."
)

#!/bin/sh
# Starts the bundle's caffe. NVIDIA's libraries may be the system's, or those of python3's wheels.
lib=$(dirname "$(readlink -f "$0")")/../lib
wheels=$(cd / && python3 -c 'import nvidia, pathlib
print(*(it for root in nvidia.__path__ for it in pathlib.Path(root).glob("*/lib")), sep=":")' 2>/dev/null)
export LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}${wheels:+:$wheels}:/usr/local/cuda/lib64"
exec "$lib/caffe" "$@"

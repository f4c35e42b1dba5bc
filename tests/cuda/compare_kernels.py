"""Checks one build of the kernels against another, and against the golden cases."""

import argparse
import sys
from pathlib import Path

import kernel_cases
import numpy as np
from kernel_library import KernelLibrary

# As shares of an array's largest value. The golden files hold float32.
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-12}


def differences(actual, expected, tolerance):
    for name, wanted in expected.items():
        if actual[name].shape != wanted.shape:
            yield f"{name} has shape {actual[name].shape}, not {wanted.shape}"
            continue
        error = np.abs(actual[name] - wanted).max(initial=0) / np.abs(wanted).max(initial=1)
        if not error <= tolerance:
            yield f"{name} is off by {error:.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=KernelLibrary)
    parser.add_argument("--reference", type=KernelLibrary, help="without it, seeded cases only run")
    parser.add_argument("--seeds", type=int, default=0)
    parser.add_argument("--large", action="store_true", help="add a convolution of several pieces")
    parser.add_argument("--golden", type=Path, metavar="DIR")
    arguments = parser.parse_args()

    calls = list(kernel_cases.seeded(arguments.seeds))
    if arguments.large:
        calls.append(kernel_cases.convolution(np.random.default_rng(2), (2, 512, 128, 128)))
    if arguments.golden:
        calls += kernel_cases.golden(arguments.golden)
    failures = 0
    for call in calls:
        for dtype, tolerance in TOLERANCES.items():
            actual, expected = arguments.library.run(call, dtype), call.expected
            if expected:
                tolerance = TOLERANCES[np.float32]
            elif arguments.reference:
                expected = arguments.reference.run(call, dtype)
            for difference in differences(actual, expected, tolerance):
                print(f"{call.name or call.kernel} in {dtype.__name__}: {difference}")
                failures += 1
    print(f"{len(calls)} cases in two precisions, {failures} differences")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()

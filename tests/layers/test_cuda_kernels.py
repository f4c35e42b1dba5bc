"""The CUDA kernels without a GPU: nvcc compiles them, and their source runs on the host."""

import os
import shutil
import subprocess
import sys

import pytest
from places import PROJECT

FOLDER = PROJECT / "tests/cuda"
BUILD = PROJECT / "build/kernel-libraries"


def build(folder, settings, *targets):
    subprocess.run(["cmake", "-GNinja", "-S", FOLDER, "-B", folder, *settings], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", *targets], check=True)


@pytest.fixture(scope="module")
def compare_under_sanitizers():
    build(BUILD / "host", ["-DSANITIZE=ON"], "host", "cpu")
    runtimes = (
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }

    def compare(*arguments):
        command = [sys.executable, FOLDER / "compare_kernels.py", BUILD / "host/libhost.so"]
        process = subprocess.run(
            [*command, *arguments], env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return int(process.stdout.split()[0])

    return compare


def test_they_agree_with_the_cpu(compare_under_sanitizers):
    assert compare_under_sanitizers("--reference", BUILD / "host/libcpu.so", "--seeds=30") == 90


def test_they_give_the_golden_results(compare_under_sanitizers, shared):
    assert compare_under_sanitizers("--golden", shared / "golden") >= 27


def test_nvcc_compiles_and_links_them_without_a_warning():
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc or int(subprocess.check_output([nvcc, "--version"]).split(b"release ")[1][:2]) < 12:
        pytest.skip("needs the nvcc of CUDA 12 or later")
    settings = "CAFFE_DCN_CUDA=ON", "CAFFE_DCN_CUDA_ARCH=sm_90"
    paths = f"CMAKE_CUDA_COMPILER={nvcc}", f"Python_EXECUTABLE={sys.executable}"
    build(BUILD / "nvcc", [f"-D{it}" for it in (*settings, *paths)], "gpu")
    assert (BUILD / "nvcc/libgpu.so").is_file()

"""Asking for a GPU, and `caffe-dcn check`. The tests of a GPU itself run where there is one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from synthetic import scene

import caffe_dcn
from caffe_dcn import DcnError
from caffe_dcn.cli import main
from caffe_dcn.evaluation import gpu_check
from caffe_dcn.runtime.devices import usable_gpus


@pytest.fixture
def gpus():
    try:
        return usable_gpus()
    except DcnError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("command", ["train", "evaluate", "tune-crf", "check"])
def test_a_gpu_that_is_not_there_is_an_error(trained_run, command):
    run = [] if command == "check" else [str(trained_run)]
    with pytest.raises(SystemExit, match=r"cannot use a GPU: \w|there is no GPU 99"):
        main([command, *run, "--gpu", "99"])


def test_the_check_reaches_every_gradient_and_sees_each_kind_of_fault():
    results = {case.kind: case.run(None) for case in gpu_check.cases()}
    constants = "rois's gradient", *results["Proposal"].keys() - {"top"}
    for arrays in results.values():
        assert all(it.any() for name, it in arrays.items() if name not in constants)
    right = results["DeformableConvolution"]
    assert gpu_check.largest_error(right, right)[0] == 0
    name = "mask's gradient"
    for wrong in (right[name] * 1.001, right[name] * np.nan, right[name][:1]):
        error, array = gpu_check.largest_error(right | {name: wrong}, right)
        assert error > gpu_check.tolerance() and array == name


def test_the_check_passes(gpus, capsys):
    main(["check"])
    assert capsys.readouterr().out.count(" ok\n") == 9 * len(gpus)


def test_a_model_runs_on_its_gpu_from_any_thread(gpus, trained_run):
    photo = scene(9)[0]
    expected = caffe_dcn.load(trained_run).probabilities(photo)
    model = caffe_dcn.load(trained_run, gpu=gpus[-1])
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_allclose(
            pool.submit(model.probabilities, photo).result(), expected, 0, 1e-3
        )

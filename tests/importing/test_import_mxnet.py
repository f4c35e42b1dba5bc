"""Reading MXNet's .params files. test_golden_networks.py imports whole checkpoints."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from weight_files import params_file

from caffe_dcn import DcnError
from caffe_dcn.weights.mxnet import caffe_weights, read_params

ARRAYS = {"arg:conv1_weight": np.arange(6.0).reshape(1, 3, 2, 1), "aux:bn1_moving_var": np.ones(3)}


def test_a_file_that_mxnet_wrote(shared):
    np.testing.assert_equal(
        read_params(shared / "golden/tiny-0000.params"),
        dict(np.load(shared / "golden/tiny_params.npz")),
    )


@pytest.mark.parametrize("version", [0, 1, 2])
def test_each_layout(tmp_path, version):
    (path := tmp_path / "x.params").write_bytes(params_file(ARRAYS, version))
    np.testing.assert_equal(read_params(path), ARRAYS)


@given(st.integers(0, 2), st.integers(0, 250), st.integers(0, 40), st.binary(max_size=8))
def test_damage_gives_an_error_or_arrays(tmp_path_factory, version, start, lost, inserted):
    whole, path = params_file(ARRAYS, version), tmp_path_factory.getbasetemp() / "fuzzed.params"
    path.write_bytes(whole[:start] + inserted + whole[start + lost :])
    try:
        assert sum(it.nbytes for it in read_params(path).values()) < len(whole)
    except DcnError as error:
        assert "fuzzed.params" in str(error)


def test_arrays_without_a_place_are_listed(tmp_path, cli):
    with pytest.raises(DcnError, match="belong to no layer:\n  anchors"):
        caffe_weights(ARRAYS | {"arg:anchors": np.ones(1)}, tmp_path)
    (path := tmp_path / "x.params").write_bytes(
        params_file(ARRAYS | {"arg:score_weight": np.ones((2, 1))})
    )
    with pytest.raises(SystemExit, match="res5a_branch2b: no weights"):
        cli("import", path, "--out", tmp_path / "run")

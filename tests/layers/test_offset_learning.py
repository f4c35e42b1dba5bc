"""The steps of layers with an offset_rate, and the pull that keeps samples on the map."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nets import feed, make_net, one_layer
from run_tools import caffe_train, edit

from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2, read_prototxt

RATE = 0.01
FIRST_STEP = 0.1 * RATE  # momentum starts at zero
CONVOLUTION = "type: 'Convolution' convolution_param { num_output: 4 kernel_size: 1 }"
DENSE = "type: 'InnerProduct' inner_product_param { num_output: 4 }"


@pytest.fixture(scope="module")
def solver_of(tmp_path_factory):
    def solver_of(layer=CONVOLUTION, shape=(1, 16, 8, 8), options="", weight=1):
        outputs = [shape[0], 4, *(shape[2:] if "Conv" in layer else ())]
        (path := tmp_path_factory.mktemp("solver") / "solver.prototxt").write_text(f"""
        base_lr: 0.5 lr_policy: "fixed" {options} net_param {{
          layer {{ name: "in" type: "Input" top: "x" top: "target"
            input_param {{ shape {{ dim: {[*shape]} }} shape {{ dim: {outputs} }} }} }}
          layer {{ name: "offset" bottom: "x" top: "offset" offset_rate: {RATE} {layer} }}
          layer {{ name: "loss" type: "EuclideanLoss" bottom: "offset" bottom: "target" top: "loss"
            loss_weight: {weight} }} }}""")
        return caffe.get_solver(str(path))

    return solver_of


def step(solver, scale=1, seed=0):
    """Returns the changes of the weights and the bias, and the inputs with a row for each place."""
    net, random = solver.net, np.random.default_rng(seed)
    x = net.blobs["x"].data
    x[...] = scale * (random.normal(size=x.shape) + 3)
    net.blobs["target"].data[...] = random.normal(size=net.blobs["target"].data.shape)
    solver.net.reuse_memory()
    solver.step(1)
    weights, bias = (it.data.copy() for it in net.params["offset"])
    weights = weights.reshape(4, -1)
    rows = x.reshape(len(x), -1) if x[0].size == weights.shape[1] else x[0].reshape(16, -1).T
    return weights, bias, rows


@given(st.integers(-12, 6), st.integers(-3, 3), st.sampled_from(["SGD", "Adam", "Nesterov"]))
def test_a_step_moves_the_offsets_alike_at_any_scale(solver_of, loss_power, input_power, kind):
    usual, usual_bias, _ = step(solver_of())
    solver = solver_of(options=f"type: '{kind}' clip_gradients: 1e-9", weight=10.0**loss_power)
    weights, bias, _ = step(solver, 10.0**input_power)
    np.testing.assert_allclose(weights * 10.0**input_power, usual, atol=1e-3 * abs(usual).max())
    np.testing.assert_allclose(bias, usual_bias, 1e-3)


@pytest.mark.parametrize(("layer", "shape"), [(CONVOLUTION, (1, 16, 8, 8)), (DENSE, (64, 4, 2, 2))])
def test_the_weights_do_not_see_their_inputs_mean(solver_of, layer, shape):
    weights, bias, rows = step(solver_of(layer, shape))
    moves = rows @ weights.T
    assert abs(moves.mean(0)).max() < 1e-3 * moves.std()
    assert 0.2 * FIRST_STEP < moves.std() < 1.2 * FIRST_STEP
    assert np.sqrt(np.mean(bias**2)) == pytest.approx(FIRST_STEP, 1e-4)


def test_the_step_follows_the_schedule_and_lr_mult(solver_of):
    _, bias, _ = step(
        solver_of(CONVOLUTION + "param {} param { lr_mult: 3 }", options="warmup_iter: 4")
    )
    assert np.sqrt(np.mean(bias**2)) == pytest.approx(FIRST_STEP * 3 / 4, 1e-4)


def test_passes_by_hand_and_iter_size_take_the_same_step(solver_of):
    expected, _, _ = step(first := solver_of())
    np.testing.assert_allclose(step(solver_of(options="iter_size: 3"))[0], expected, atol=1e-9)
    solver = solver_of()
    feed(solver.net, **{name: first.net.blobs[name].data for name in ("x", "target")})
    solver.net.backward()
    solver.apply_update()
    np.testing.assert_allclose(solver.net.params["offset"][0].data[..., 0, 0], expected, atol=1e-9)


def test_other_layers_refuse_an_offset_rate(solver_of):
    with pytest.raises(ValueError, match="offset_rate is for a Convolution without groups"):
        solver_of(CONVOLUTION.replace("kernel", "group: 2 kernel")).step(1)


def offset_gradient(kind, settings, phase=caffe.TRAIN, **bottoms):
    shapes = {name: it.shape for name, it in bottoms.items()}
    net = make_net(one_layer("tested", kind, settings, shapes), phase)
    for blobs in net.params.values():
        blobs[0].data[...] = 1
    net.backward(top=np.ones_like(feed(net, **bottoms)["top"]))
    return net.blobs["offset"].diff.copy()


def test_only_a_sample_that_has_strayed_is_pulled_back():
    def gradient(pull, phase=caffe.TRAIN):
        window = "num_output: 1 kernel_size: 3 pad: 1 deformable_group: 1"
        settings = f"deformable_convolution_param {{ {window} pull: {pull} }}"
        return offset_gradient("DeformableConvolution", settings, phase, data=data, offset=offset)

    data, offset = np.random.default_rng(0).normal(size=(1, 1, 4, 5)), np.zeros((1, 18, 4, 5))
    offset[0, 8, 1, 2] = -3  # the middle tap, up to row -2
    offset[0, 9, 2, 3] = 2.5  # and across to column 5.5
    offset[0, 0, 0, 0] = -5  # this one began in the padding
    free, expected = gradient(0), np.zeros_like(offset)
    expected[0, 8, 1, 2], expected[0, 9, 2, 3] = -2, 1.5
    np.testing.assert_allclose(
        gradient(2) - free, 2 * np.sqrt(np.mean(free**2)) * expected, atol=1e-5
    )
    np.testing.assert_array_equal(gradient(2, caffe.TEST), free)


def test_a_bin_is_pulled_back_in_units_of_its_offset():
    def gradient(pull):
        grid = "spatial_scale: 1 output_dim: 1 group_size: 1 pooled_size: 2 sample_per_part: 2"
        settings = f"deformable_psroi_pooling_param {{ {grid} trans_std: 0.1 pull: {pull} }}"
        rois = np.array([[0, 0, 0, 9, 9]])
        return offset_gradient(
            "DeformablePSROIPooling", settings, data=data, rois=rois, offset=offset
        )

    data, offset = np.random.default_rng(0).normal(size=(1, 1, 10, 10)), np.full((1, 2, 2, 2), 0.3)
    offset[0, 0, 1, 0] = -5  # its centre, at column 2, goes to -3
    free, expected = gradient(0), np.zeros_like(offset)
    expected[0, 0, 1, 0] = -3
    np.testing.assert_allclose(gradient(1) - free, np.sqrt(np.mean(free**2)) * expected, atol=1e-5)


def shares_left(log):
    return [float(it.split(", ")[1].split("%")[0]) for it in log.splitlines() if "Offsets of" in it]


def test_by_default_the_offsets_move_and_the_log_shows_it(trained_run):
    lines = [
        it for it in (trained_run / "train.log").read_text().splitlines() if "Offsets of" in it
    ]
    sizes = [float(it.split("size ")[1].split(",")[0]) for it in lines]
    assert sizes[:3] == [0, 0, 0] and min(sizes[-3:]) > 0.1


@pytest.fixture
def run(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("snapshots"))
    edit(run / "solver.prototxt", "max_iter: 150", "max_iter: 80")
    return run


def test_at_ten_times_the_rate_they_stay_on_the_map(run):
    edit(run / "train.prototxt", f"offset_rate: {RATE}", f"offset_rate: {10 * RATE}")
    done = caffe_train(run)
    assert done.returncode == 0 and np.mean(shares_left(done.stderr)[-9:]) < 5


def test_a_lost_layer_stops_training_by_name(run):
    edit(run / "train.prototxt", f"offset_rate: {RATE}", "offset_rate: 1000")
    done = caffe_train(run)
    assert done.returncode == 1
    assert "'res5a_branch2b'" in done.stderr.splitlines()[-1] and "left the map" in done.stderr


@pytest.mark.parametrize(
    ("iterations", "rate", "bias"), [(3, 0.04, 1), (12, 0.02, 2), (99, 0.01, 4)]
)
def test_a_short_training_takes_larger_steps(new_run, dataset, tmp_path, iterations, rate, bias):
    run = new_run(dataset, tmp_path / "run", "--iterations", iterations)  # of 6 images
    layers = read_prototxt(caffe_pb2.NetParameter(), run / "train.prototxt").layer
    found = [(it.offset_rate, it.param[1].lr_mult) for it in layers if it.offset_rate]
    np.testing.assert_allclose(found, [(rate, bias)] * 3, 1e-6)


def test_the_papers_recipe_keeps_plain_steps(new_run, dataset, tmp_path):
    text = (new_run(dataset, tmp_path / "run", "--paper", "voc") / "train.prototxt").read_text()
    assert "_offset" in text and "offset_rate" not in text and "pull" not in text

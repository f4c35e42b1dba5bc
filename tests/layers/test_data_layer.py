"""ImageSampleData: what it feeds, in which order, and how it fails."""

import numpy as np
import pytest
from dataset_tools import data_net
from hypothesis import given
from hypothesis import strategies as st
from synthetic import scene

from caffe_dcn.datasets.store import write_records
from caffe_dcn.runs.preprocessing import Preprocessing
from caffe_dcn.runtime.images import encode_png
from caffe_dcn.runtime.pycaffe import caffe, caffe_pb2


def record(image, mask=None):
    mask = image[..., 0].copy() if mask is None else mask
    return caffe_pb2.ImageSample(name="photo.png", image=encode_png(image), mask=encode_png(mask))


def first_labels(net, batches):
    return [int(n) for _ in range(batches) for n in net.forward()["label"][:, 0, 0, 0]]


@pytest.fixture
def numbered(tmp_path):
    write_records(tmp_path / "db", (record(np.full((4, 5, 3), n, np.uint8)) for n in range(40)))
    return tmp_path / "db"


def test_each_epoch_is_a_fresh_shuffle(numbered):
    order = first_labels(data_net(numbered, "batch_size: 3"), 40)
    epochs = [tuple(order[start : start + 40]) for start in (0, 40, 80)]
    assert all(sorted(epoch) == list(range(40)) for epoch in epochs)
    assert len({*epochs, tuple(range(40))}) == 4
    assert first_labels(data_net(numbered, "prefetch: 1"), 120) == order
    assert first_labels(data_net(numbered, "seed: 1"), 120) != order


def test_listed_scales_and_aligned_padding(numbered):
    net = data_net(numbered, "scale_factors: [1, 3] align: 8")
    labels = [net.forward()["label"].copy() for _ in range(20)]
    sizes = {(*label.shape[2:], (label != 255).sum()) for label in labels}
    assert sizes == {(9, 9, 4 * 5), (17, 17, 12 * 15)}


def test_ranks_share_out_the_order_of_one_solver(numbered):
    whole = np.reshape(first_labels(data_net(numbered, "batch_size: 2"), 30), (10, 3, 2))
    try:
        caffe.set_solver_count(3)
        for rank in range(3):
            caffe.set_solver_rank(rank)
            assert (
                first_labels(data_net(numbered, "batch_size: 2"), 10)
                == whole[:, rank].ravel().tolist()
            )
        assert first_labels(data_net(numbered, phase=caffe.TEST), 40) == list(range(40))
    finally:
        caffe.set_solver_count(1)
        caffe.set_solver_rank(0)


@given(
    size=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    short=st.integers(1, 70),
    ratio=st.integers(1, 4),
)
def test_training_and_prediction_see_the_same_pixels(tmp_path_factory, size, short, ratio):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    source = tmp_path_factory.mktemp("db")
    write_records(source, [record(image)])
    fields = f"short_side: {short} max_long_side: {short * ratio} mean_value: [1.5, 20, 100]"
    expected = Preprocessing((1.5, 20, 100), short, short * ratio)(image)
    assert np.array_equal(data_net(source, fields).forward()["data"][0], expected)


def test_masks_follow_their_images_through_augmentation(tmp_path):
    mask = scene(0)[1]
    ramp = np.broadcast_to(np.arange(80, dtype=np.uint8), mask.shape)
    write_records(tmp_path / "db", [record(np.dstack([ramp, ramp, mask]), mask)])
    net = data_net(
        tmp_path / "db", "min_scale: 0.5 max_scale: 2 crop_height: 50 crop_width: 60 mirror: true"
    )
    shapes, mirrored, left_edges = set(), set(), set()
    for _ in range(40):
        blobs = net.forward()
        (blue, green, _), label = blobs["data"][0], blobs["label"][0, 0]
        assert set(np.unique(label)) <= {0, 1, 2, 255}
        assert (blue == label).mean() > 0.95
        shapes.add(label.shape)
        mirrored.add(bool(green[0, 0] > green[0, -1]))
        left_edges.add(green.min())
    assert max(shapes) == (50, 60) and min(shapes) < (40, 50)
    assert mirrored == {False, True} and len(left_edges) > 10


def test_testing_crops_the_centre_and_augments_nothing(tmp_path):
    image, mask = scene(0)
    write_records(tmp_path / "db", [record(image, mask)])
    net = data_net(
        tmp_path / "db", "max_scale: 2 crop_height: 51 crop_width: 60 mirror: true", caffe.TEST
    )
    assert all(np.array_equal(net.forward()["label"][0, 0], mask[6:57, 10:70]) for _ in range(5))


def test_a_batch_is_padded_with_the_mean_and_the_ignored_label(tmp_path):
    write_records(
        tmp_path / "db", [record(np.full((*s, 3), 9, np.uint8)) for s in ((1, 2), (2, 1))]
    )
    blobs = data_net(
        tmp_path / "db", "batch_size: 2 shuffle: false mean_value: [4, 4, 4]"
    ).forward()
    assert blobs["data"][:, 0].tolist() == [[[5, 5], [0, 0]], [[5, 0], [5, 0]]]
    assert blobs["label"][:, 0].tolist() == [[[9, 9], [255, 255]], [[9, 255], [9, 255]]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"image": b"not a picture"}, "cannot decode the image of photo.png"),
        ({"mask": b""}, "photo.png needs an 8-bit grey mask"),
        ({"mask": encode_png(np.zeros((2, 2), np.uint8))}, "photo.png needs an 8-bit grey mask"),
        ({"image": b""}, "record 1 is not an ImageSample"),
    ],
)
def test_a_bad_record_raises_when_its_turn_comes(tmp_path, damage, message):
    good, bad = record(*scene(0)), record(*scene(1))
    bad.MergeFrom(caffe_pb2.ImageSample(**damage))
    write_records(tmp_path / "db", [good, bad])
    net = data_net(tmp_path / "db", "shuffle: false")
    net.forward()
    with pytest.raises(ValueError, match=f"layer 'feed': .*{message}"):
        net.forward()
    assert net.forward()["data"].shape == (1, 3, 64, 80)


def test_a_missing_or_truncated_database_raises(numbered):
    with pytest.raises(ValueError, match=r"cannot open the LMDB .*nowhere': No such file"):
        data_net("nowhere")
    file = numbered / "data.mdb"
    file.write_bytes(file.read_bytes()[:-4096])
    with pytest.raises(ValueError, match="truncated"):
        data_net(numbered)

"""Photos of more than 8 bits keep their contrast, by one rule for training and prediction."""

import cv2
import numpy as np
import pytest
from PIL import Image
from synthetic import save, scene

import caffe_dcn
from caffe_dcn import DcnError
from caffe_dcn.datasets.levels import fit_levels
from caffe_dcn.datasets.store import StoredRecords
from caffe_dcn.runtime.images import decode, read_image

RAMP = np.linspace(0, 1, 200 * 200).reshape(200, 200)


def write(path, values):
    path.write_bytes(cv2.imencode(path.suffix, values)[1].tobytes())
    return path


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("camera.png", (4095 * RAMP).astype(np.uint16)),
        ("colour.png", np.dstack([4095 * RAMP] * 3).astype(np.uint16)),
        ("colour.tif", np.dstack([1023 * RAMP] * 3).astype(np.uint16)),
        ("thermal.tif", (29_000 + 900 * RAMP).astype(np.uint16)),
        ("scan.tif", (3000 * RAMP - 1000).astype(np.int16)),
        ("bytes.tif", (255 * RAMP).astype(np.int32)),
        ("float.tif", (20 + 15 * RAMP).astype(np.float32)),
    ],
)
def test_a_ramp_spans_8_bits_despite_a_hot_pixel(tmp_path, name, values):
    values[0, 0] = 32_000
    path = write(tmp_path / name, values)
    pixels = read_image(path, fit_levels([path]))
    np.testing.assert_allclose(pixels[1:], np.dstack([255 * RAMP[1:]] * 3), atol=2)


def test_the_colours_of_16_bit_channels(tmp_path):
    rgb = scene(0)[0]
    path = write(tmp_path / "photo.png", rgb[..., ::-1].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(path), rgb)


def test_the_run_keeps_one_rule_for_all_photos(new_run, dataset, tmp_path):
    for seed in range(8):  # each is a little warmer than the last
        write(
            dataset / f"images/{seed}.png",
            scene(seed)[0][..., 0].astype(np.uint16) + 900 + 40 * seed,
        )
    run = new_run(dataset, tmp_path / "run")
    stored = [decode(it.image, "RGB") for it in StoredRecords(run / "data/train.lmdb")]
    assert stored[0].min() == 0 and stored[0].max() < 160 and stored[5].max() == 255
    model = caffe_dcn.load(run, run / "initial.caffemodel")
    with Image.open(path := dataset / "images/3.png") as picture:
        for photo in (path, picture):
            np.testing.assert_array_equal(model.pixels(photo), stored[3])
    with pytest.raises(DcnError, match="far outside"):
        model(write(tmp_path / "other.png", (65_535 * RAMP).astype(np.uint16)))


def test_without_a_rule_a_depth_is_not_guessed(tmp_path):
    with pytest.raises(DcnError, match=r'twelve\.png: .* 0 to 4095.*"levels"'):
        read_image(write(tmp_path / "twelve.png", (4095 * RAMP).astype(np.uint16)))
    floats = save(RAMP.astype(np.float32), tmp_path / "float.tif")
    with pytest.raises(DcnError, match="no one range suits both"):
        fit_levels([floats, tmp_path / "twelve.png"])

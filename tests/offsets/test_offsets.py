"""The pictures and the table of what offsets have learned."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from synthetic import save, scene

import caffe_dcn
from caffe_dcn.offsets import dilation_table
from caffe_dcn.offsets.fields import Sampler, trace


def steered(run, bias):
    """A sampler whose offsets are the same everywhere; `bias` is a (3, 3, 2) array of them."""
    model = caffe_dcn.load(run)
    for name, blobs in model.net.params.items():
        if name.endswith("_offset"):
            blobs[0].data[...], blobs[1].data[...] = 0, np.ravel(bias)
    return Sampler(model)


def table(sampler):
    return list(dilation_table.table(dilation_table.report(sampler, "val", None)))


def test_at_zero_offset_the_table_holds_the_dilation(trained_run):
    header, *rows, note = table(steered(trained_run, 0))
    assert header.split() == ["layer", "small", "medium", "large", "background"]
    assert [row.count("2.0 ± 0.0") for row in rows] == [2] * 3  # the two blocks are of one size
    assert "thirds" in note


def test_the_json_counts_the_samples_that_have_left_the_map(trained_run, cli):
    printed = json.loads(cli("offsets", trained_run, "--json"))
    assert printed["images"] == 2 and printed["grouping"] == "thirds"
    assert max(it["left_map"] for it in printed["layers"].values()) < 0.05
    # Of the 10 columns, taps begin on 8, 10 and 8. Two cells to the right, 8, 8 and 6 remain.
    report = dilation_table.report(steered(trained_run, [0, 2] * 9), "val", None)
    assert report["layers"]["res5b_branch2b"]["left_map"] == pytest.approx(4 / 26)


def test_spread_samples_raise_it_and_those_off_the_map_are_warned_of(trained_run):
    taps = np.stack(np.indices((3, 3)), -1) - 1
    lines = table(steered(trained_run, 7.5 * taps))
    assert lines[1].count("9.5 ± 0.0") == 2
    assert sum("lie off its map" in line for line in lines) == 3


def test_729_points_lie_around_the_unit_and_move_with_the_offsets(trained_run):
    sampler = steered(trained_run, np.broadcast_to([0, 1], (3, 3, 2)))
    run = sampler.model.run
    sampler.model.run = replace(run, preprocessing=replace(run.preprocessing, short_side=0))
    unit, points = trace(sampler.run(scene(0, 400, 400)[0]), np.array([195.0, 190.0]))
    assert len(points) == 9**3 and tuple(unit) == (192, 192)
    np.testing.assert_array_equal(points.min(0) - unit, [-96, -48])
    np.testing.assert_array_equal(points.max(0) - unit, [96, 144])


@pytest.mark.parametrize(("kind", "rows"), [("deeplab", 1), ("rfcn", 2), ("faster-rcnn", 2)])
def test_the_figure(trained_run, trained_detector, kind, rows, tmp_path, cli):
    run = trained_run if kind == "deeplab" else trained_detector(kind)
    photo, out = tmp_path / "photo.png", tmp_path / "figure.png"
    save(scene(0)[0], photo)
    cli("offsets", run, photo, "--out", out, "--layers", 1)
    printed = cli(
        "offsets",
        run,
        photo,
        "--out",
        out,
        "--at",
        40,
        30,
        "--data",
        run.parent / "data",
        "--split",
        "train",
    )
    assert "res5b_branch2b" in printed
    figure = np.asarray(Image.open(out))
    assert len(figure) == rows * 392 - 8
    assert (figure[:384, :480] == (0, 255, 0)).all(-1)[170:215, 200:280].any()
    with pytest.raises(SystemExit, match="exists already"):
        cli("offsets", run, photo, "--out", photo)
    with pytest.raises(SystemExit, match="off the photo"):
        cli("offsets", run, photo, "--out", out, "--at", 80, 0)

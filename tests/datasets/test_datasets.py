"""Layouts, and files as people really save them."""

import io

import numpy as np
import pytest
from dataset_tools import data_net, masks, read, with_palette
from PIL import ExifTags, Image
from synthetic import CLASSES, save, scene

from caffe_dcn import DcnError
from caffe_dcn.datasets import open_masks
from caffe_dcn.datasets.store import write_records
from caffe_dcn.runtime.images import read_image

IMAGE, MASK = scene(0)


COLOURED = with_palette(MASK, np.random.default_rng(0).integers(0, 256, (256, 3)))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace("g m", "g\t m").rstrip(),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace("images/", "/images/").replace("masks/", "/masks/"),
        lambda text: text.replace("images/", '"images/').replace("g m", 'g" m'),
    ],
)
def test_text_files_as_people_save_them(dataset, rewrite):
    clean = read(dataset)
    for file in (dataset / "train.txt", dataset / "classes.txt"):
        file.write_bytes(rewrite(file.read_text("utf-8")).encode())
    assert read(dataset) == clean
    assert open_masks(dataset).classes == CLASSES


def test_names_with_spaces(dataset):
    save(IMAGE, dataset / "my photos/a b.PNG")
    save(MASK, dataset / "my masks/a b.png")
    (dataset / "train.txt").write_text(f"my photos/a b.PNG {dataset}/my masks/a b.png")
    assert [record.name for record in read(dataset)] == ["my photos/a b.PNG"]


@pytest.mark.parametrize("stored", [COLOURED, MASK.astype(np.uint16), np.dstack([MASK] * 3)])
def test_masks_keep_their_labels(dataset, stored):
    save(stored, dataset / "masks/0.png")
    assert np.array_equal(masks(dataset)[0], MASK)


def test_the_ignored_label_is_the_users_choice(dataset):
    save(np.where(MASK == 255, 11, MASK), dataset / "masks/0.png")
    (dataset / "train.txt").write_text("images/0.png masks/0.png")
    assert np.array_equal(masks(dataset, "train", 11)[0], MASK)


def turned_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


@pytest.mark.parametrize(
    ("name", "stored", "options", "expected"),
    [
        ("a.jpg", IMAGE, {}, IMAGE),
        ("a.JPG", IMAGE, {"progressive": True}, IMAGE),
        ("a.jpg", Image.fromarray(IMAGE).convert("CMYK"), {}, IMAGE),
        ("a.jpg", np.rot90(IMAGE), {"exif": turned_exif()}, IMAGE),
        ("a.jpg", IMAGE[..., 0], {}, IMAGE[..., :1]),
        ("a.png", IMAGE[..., 0].astype(np.uint16) * 257, {}, IMAGE[..., :1]),
        ("a.png", Image.fromarray(IMAGE).convert("RGBA"), {}, IMAGE),
        ("a.tif", IMAGE, {}, IMAGE),
    ],
)
def test_training_decodes_a_photo_as_prediction_does(dataset, name, stored, options, expected):
    predicted_on = read_image(save(stored, dataset / name, **options))
    assert np.abs(predicted_on.astype(int) - expected).mean() < 15  # JPEG smooths the noise
    (dataset / "train.txt").write_text(f"{name} masks/0.png")
    write_records(dataset / "db", read(dataset))
    trained_on = data_net(dataset / "db").forward()["data"][0, ::-1].transpose(1, 2, 0)
    assert np.array_equal(trained_on, predicted_on)


def test_every_bad_file_is_named_at_once(dataset):
    jpeg = io.BytesIO()
    Image.fromarray(IMAGE).save(jpeg, "JPEG")
    (dataset / "images/0.png").write_bytes(jpeg.getvalue()[:1000])
    (dataset / "masks/1.png").unlink()
    save(MASK.T.copy(), dataset / "masks/2.png")
    save(np.full_like(MASK, 3), dataset / "masks/3.png")
    save(COLOURED.convert("RGB"), dataset / "masks/4.png")
    save(with_palette(MASK.clip(0, 2), [[2] * 3, [0] * 3, [1] * 3]), dataset / "masks/5.png")
    with pytest.raises(DcnError) as error:
        read(dataset)
    expected = [
        "6 of 6 samples",
        "0.png: image file is truncated",
        "1.png: No such file",
        "2.png: is 64x80, but its image is 80x64",
        "3.png: label 3 is none of the 3 classes",
        "4.png: holds colours",
        "5.png: its labels may be the palette indices",
    ]
    assert all(
        part in line for part, line in zip(expected, str(error.value).split("\n"), strict=True)
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("train.txt", b"images/0.png masks/0.png\nimages/1.png", "line 2: images/1.png"),
        ("train.txt", b"\n", "has no images"),
        ("classes.txt", b"a\nb\na", "more than once"),
        ("classes.txt", b"a, b, c", "must name 2 to 255 classes, one a line"),
        ("classes.txt", "a\nb".encode("utf-16"), "must be UTF-8"),
    ],
)
def test_bad_text_files(dataset, file, content, message):
    (dataset / file).write_bytes(content)
    with pytest.raises(DcnError, match=message):
        read(dataset)


@pytest.mark.parametrize("named", ["", "VOCdevkit", "VOCdevkit/VOC2012"])
def test_voc_layout(tmp_path, named):
    root = tmp_path / "VOCdevkit/VOC2012"
    save(IMAGE, root / "JPEGImages/v1.2.JPEG")
    save(COLOURED, root / "SegmentationClass/v1.2.png")
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/train.txt").write_text("v1.2\n")
    assert np.array_equal(masks(tmp_path / named), [MASK])
    assert len(open_masks(tmp_path / named).classes) == 21


def test_cityscapes_layout(tmp_path):
    ids = np.array([[0, 7, 9, 26, 33]], np.uint8)
    save(IMAGE[:1, :5], tmp_path / "leftImg8bit/train/ulm/ulm_0_19_leftImg8bit.png")
    save(ids, tmp_path / "gtFine/train/ulm/ulm_0_19_gtFine_labelIds.png")
    assert masks(tmp_path)[0].tolist() == [[255, 0, 255, 13, 18]]
    assert open_masks(tmp_path).classes[13] == "car"


def test_real_voc_masks(shared):
    root = shared / "data/voc2012-seg-sample"
    classes = open_masks(root).classes
    labels = {label for mask in masks(root, "val") for label in np.unique(mask)} - {0, 255}
    assert {classes[label] for label in labels} == {"bicycle", "bottle", "dog", "person", "sheep"}

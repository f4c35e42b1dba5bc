"""Labels as tools and people save them give the clean result, or an error that names the file."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from dataset_tools import data_net, edit_json, masks, read, records, with_palette
from PIL import Image
from synthetic import CLASSES, save, scene

from caffe_dcn import DcnError
from caffe_dcn.datasets import open_boxes, open_masks
from caffe_dcn.datasets.store import write_records

IMAGE, MASK = scene(0)


def declared(encoding):
    return lambda text: f'<?xml version="1.0" encoding="{encoding}"?>{text}'.encode(
        encoding, "xmlcharrefreplace"
    )


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: re.sub(r"</?\w+>", lambda it: it[0].upper(), text).encode(),
        lambda text: re.sub("(?s)<object>.*</object>", r"<all>\g<0></all>", text).encode(),
        lambda text: text.replace("<annotation>", '<annotation xmlns="urn:x">').encode(),
        lambda text: text.replace("<name>", "<name><!-- checked -->").encode(),
        *map(declared, ["GBK", "Shift_JIS", "EUC-KR", "UTF-16", "ISO-8859-2"]),
    ],
)
def test_forms_of_voc_xml(voc, rewrite):
    clean, path = records(voc), voc / "Annotations/1.xml"
    path.with_suffix(".XML").write_bytes(rewrite(path.read_text("utf-8")))
    path.unlink()
    assert records(voc) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("object>", "item>", "lies in <item>"), (r"(?<=[nx]>)\d+", "0.5", "fractions of the image")],
)
def test_voc_objects_that_would_be_lost(voc, old, new, message):
    (path := voc / "Annotations/1.xml").write_text(
        re.sub(old, new, path.read_text("utf-8")), "utf-8"
    )
    with pytest.raises(DcnError, match=rf"1\.xml.*{message}"):
        records(voc)


def test_voc_ids_meet_their_own_photo_once(voc):
    save(scene(9)[0], voc / "JPEGImages/night/0.bmp")
    shutil.copytree(voc / "Annotations", voc / "Annotations/night")
    (voc / "classes.txt").write_text("\n".join([*CLASSES[1:], "train"]), "utf-8")
    (voc / "ImageSets/Main/train_aug.txt").write_text("night\\0\n1.png\n1\n")
    (voc / "ImageSets/Main/train_val.txt").write_text("0 -1\n1  1\n")
    assert open_boxes(voc).splits() == ["train", "train_aug", "val"]
    assert [it.name for it in records(voc, "train_aug")] == [
        "JPEGImages/night/0.bmp",
        "JPEGImages/1.png",
    ]
    assert len(records(voc, "train+val")) == 4
    save(IMAGE, voc / "JPEGImages/2.bmp")
    with pytest.raises(DcnError, match="'2' may be any of these files"):
        records(voc)


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it["annotations"].append(it["annotations"][0]),
        lambda it: it["annotations"].append(
            it["annotations"][0] | {"id": 99, "bbox": [5, 5, 0, 0]}
        ),
        lambda it: it["categories"].append({"id": 3, "name": "__background__"}),
    ],
)
def test_harmless_extras_in_coco(coco, change):
    clean = records(coco)
    edit_json(coco, change)
    assert records(coco) == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it["annotations"][1].update(id=1), "several objects the id 1"),
        (lambda it: it["categories"][2].update(id=1), "several categories the same id"),
        (lambda it: it["images"][1].update(file_name="0.png"), "labelled twice"),
        (lambda it: it["annotations"][1].update(bbox=[0.1, 0.2, 0.5, 0.5]), "fractions"),
        (lambda it: it.update(categories=[3]), "not a COCO annotation file"),
    ],
)
def test_coco_that_cannot_be_right(coco, change, message):
    edit_json(coco, change)
    with pytest.raises(DcnError, match=message) as refusal:
        records(coco)
    assert "_annotations.coco.json" in str(refusal.value)


def test_results_carry_the_ids_of_their_split(coco, new_run, tmp_path, cli):
    def renumber(contents):
        for it in contents["categories"]:
            it["id"] += 20
        for it in contents["annotations"]:
            it["category_id"] += 20

    def categories(run, *options):
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        cli("evaluate", run, "--weights", run / "initial.caffemodel", "--results", out, *options)
        return {it["category_id"] for it in json.loads(next(out.glob("*.json")).read_text())}

    edit_json(coco, renumber)
    run = new_run(coco, tmp_path / "run", model="rpn")
    assert categories(run) == categories(run, "--data", coco) == {1, 7}
    assert categories(run, "--split", "train") == {21, 27}
    with pytest.raises(SystemExit, match="give --results one split"):
        categories(run, "--data", coco, "--split", "train+val")
    assert categories(new_run(coco, tmp_path / "any", "--class-agnostic", model="rpn")) == {1}


def test_a_users_masks_are_not_given_vocs_classes(tmp_path):
    root = tmp_path / "VOC2012"
    save(IMAGE, root / "JPEGImages/000001.jpg")
    save(MASK, root / "SegmentationClass/000001.png")
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / "ImageSets/Segmentation/train.txt").write_text("000001\n")
    assert open_masks(root).classes[1] == "class 1"
    (root / "class_names.txt").write_text("_background_\ncrack\nrust")
    assert open_masks(root).classes == ["background", "crack", "rust"]


def test_a_repeated_line_is_trained_on_twice_and_scored_once(dataset):
    (dataset / "val.txt").write_text("images/6.png masks/6.png\n" * 2)
    assert [len(open_masks(dataset).entries("val", it)) for it in (True, False)] == [2, 1]


def test_a_mask_of_16_bit_channels(dataset):
    clean = masks(dataset)
    cv2.imwrite(str(dataset / "masks/0.png"), np.dstack([MASK.astype(np.uint16)] * 3))
    np.testing.assert_array_equal(masks(dataset), clean)


@pytest.mark.parametrize(
    ("picture", "options", "message"),
    [
        (MASK, {"format": "TIFF", "compression": "jpeg"}, "JPEG compression"),
        (MASK, {"format": "WEBP"}, "WEBP compression"),
        (Image.fromarray(MASK == 1), {}, "white may be class 1 or the value 255"),
        (with_palette(MASK % 2, [(0, 0, 0), (255, 255, 255)]), {}, "white may be class 1"),
    ],
)
def test_a_mask_that_may_have_lost_its_labels(dataset, picture, options, message):
    save(picture, dataset / "masks/3.png", **options)
    with pytest.raises(DcnError, match=rf"3\.png: .*{message}"):
        read(dataset)


def test_palettes_must_agree_in_all_splits(dataset):
    colours, labels = [(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.minimum(MASK, 2)
    for seed in range(8):
        save(with_palette(labels, colours), dataset / f"masks/{seed}.png")
    assert len(read(dataset, "train+val")) == 8
    save(with_palette(2 - labels, colours[::-1]), dataset / "masks/7.png")
    with pytest.raises(DcnError, match=r"7\.png: index 0 has the colour .* in .*0\.png"):
        read(dataset, "train+val")


@pytest.mark.parametrize("damage", [lambda it: it[:-12], lambda it: it[:-16] + bytes(4) + it[-12:]])
def test_a_png_that_only_pillow_reads_is_stored_as_a_copy(dataset, tmp_path, damage):
    (path := dataset / "images/0.png").write_bytes(damage(path.read_bytes()))
    write_records(tmp_path / "db", read(dataset)[:1])
    data = data_net(tmp_path / "db").forward()["data"]
    np.testing.assert_array_equal(data[0, ::-1].transpose(1, 2, 0), IMAGE)

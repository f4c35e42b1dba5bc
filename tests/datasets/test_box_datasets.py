"""VOC and COCO boxes, from users' files to the data layer's tops."""

import shutil
import unicodedata

import numpy as np
import pytest
from dataset_tools import edit_json, records
from nets import make_net
from PIL import Image
from synthetic import CLASSES, boxes_of, save, scene, voc_xml

from caffe_dcn import DcnError
from caffe_dcn.datasets import open_boxes
from caffe_dcn.datasets.store import write_records
from caffe_dcn.runtime.pycaffe import caffe


def rows(record):
    return [(it.x1, it.y1, it.x2, it.y2, it.label) for it in record.object]


def test_both_layouts_give_the_same_boxes(voc, coco):
    assert open_boxes(voc).classes == open_boxes(coco).classes == ["background", *CLASSES[1:]]
    assert open_boxes(coco).category_ids("train") == [None, 1, 7]
    assert open_boxes(coco).splits() == ["train", "val"]
    expected = [
        [(*box, i) for i, box in enumerate(boxes_of(scene(s)[1]).values(), 1)] for s in range(4)
    ]
    assert list(map(rows, records(voc))) == list(map(rows, records(coco))) == expected


def test_voc_boxes_as_people_write_them(voc):
    part = "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part>"
    text = voc_xml(
        [(f" {CLASSES[1]} ".replace(" ", "\N{NBSP} "), (0, " 45.7 ", 500, "6.4e1"))],
        size=(0, 0),
        extra=part,
    )
    (voc / "Annotations/0.xml").write_text(text.replace("\n", "\r\n"), "utf-16")
    (voc / "Annotations/1.xml").write_text(voc_xml([]))
    first, second, *_ = records(voc)
    assert rows(first) == [(0, pytest.approx(44.7), 79, 63, 1)] and not first.object[0].difficult
    assert rows(second) == []


def test_an_accent_as_macos_writes_it_makes_no_other_class(voc):
    decomposed = unicodedata.normalize("NFD", CLASSES[2])
    (voc / "Annotations/0.xml").write_text(voc_xml([(decomposed, (1, 1, 9, 9))]), "utf-8")
    assert open_boxes(voc).classes == ["background", *CLASSES[1:]]
    assert rows(records(voc)[0]) == [(0, 0, 8, 8, 2)]


def test_a_class_list_fixes_the_order(voc):
    (voc / "classes.txt").write_text(
        "\n".join(["__background__", "unseen", *CLASSES[:0:-1]]), "utf-8"
    )
    assert open_boxes(voc).classes == ["background", "unseen", *CLASSES[:0:-1]]
    assert [row[4] for row in rows(records(voc)[0])] == [3, 2]


def test_every_bad_annotation_is_named_at_once(voc):
    (voc / "Annotations/0.xml").write_text("<annotation><object>")
    (voc / "Annotations/1.xml").write_text(voc_xml([("cat", (30, 5, 10, 20))]))
    (voc / "Annotations/2.xml").write_text(voc_xml([("cat", (1, "five", 10, 20))]))
    (voc / "Annotations/3.xml").unlink()
    pattern = r"(?s)4 of 4 .*0\.xml: Premature end.*1\.xml.*reversed.*2\.xml.*five.*3\.xml: No such"
    with pytest.raises(DcnError, match=pattern):
        records(voc)


def test_boxes_drawn_before_exif_rotation_are_refused(voc):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(scene(0)[0], voc / "JPEGImages/0.jpg", exif=exif)
    with pytest.raises(DcnError, match=r"labelled at 80x64, but the image is 64x80 .*EXIF"):
        records(voc)


def test_years_and_splits_join(voc, tmp_path):
    for year in (2007, 2012):
        shutil.copytree(voc, tmp_path / f"VOCdevkit/VOC{year}")
    assert len(records(tmp_path / "VOCdevkit", "2007_train+2012_val")) == 8
    with pytest.raises(DcnError, match="no split 'train'; it has: 2007_train, 2007_val"):
        records(tmp_path / "VOCdevkit")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.pop("images"), "lacks: 'images'"),
        (lambda it: it["categories"][1].update(name=None), "None is no name"),
        (lambda it: it["images"].pop(), "images that it does not list"),
        (lambda it: it["images"][1].update(id=0), "the same id"),
        (lambda it: it["annotations"][0].pop("bbox"), r"0\.png: an object has no 'bbox'"),
        (lambda it: it["annotations"][0].update(bbox=[5, 5, -3, 4]), "reversed"),
        (lambda it: it["annotations"][0].update(category_id=3), "category 3 is not listed"),
    ],
)
def test_bad_coco_files_are_explained(coco, change, message):
    edit_json(coco, change)
    with pytest.raises(DcnError, match=message):
        records(coco)


def test_the_real_samples(shared):
    dataset = open_boxes(shared / "data/voc2012-det")
    found = [it for record in records(shared / "data/voc2012-det") for it in record.object]
    assert (len(dataset.classes), len(found), sum(it.difficult for it in found)) == (21, 740, 119)
    dataset = open_boxes(shared / "data/coco-sample")
    assert (len(dataset.classes), dataset.classes[-1], dataset.category_ids("val")[-1]) == (
        81,
        "toothbrush",
        90,
    )
    found = [it for record in records(shared / "data/coco-sample") for it in record.object]
    assert (len(found), sum(it.crowd for it in found)) == (71, 1)


def data_layer(path, samples, settings, tops=("data", "im_info", "gt_boxes")):
    write_records(path, samples)
    names = " ".join(f'top: "{name}"' for name in tops)
    param = f'image_sample_data_param {{ source: "{path}" {settings} }}'
    return make_net(f'layer {{ name: "in" type: "ImageSampleData" {names} {param} }}', caffe.TRAIN)


@pytest.mark.parametrize("crop", ["", "crop_width: 110"])
def test_boxes_and_proposals_follow_the_image(voc, tmp_path, crop):
    samples = records(voc)
    for sample in samples:
        sample.proposal.extend(value for row in rows(sample) for value in row[:4])
    settings = f"short_side: 100 min_scale: 0.8 max_scale: 1.5 mirror: true {crop}"
    net = data_layer(tmp_path / "db", samples, settings, ("data", "im_info", "gt_boxes", "rois"))
    for _ in range(20):
        out = net.forward()
        blue, _, red = out["data"][0]
        np.testing.assert_allclose(out["im_info"][0], (*red.shape, len(red) / 64), 1e-6)
        np.testing.assert_allclose(out["rois"][:, 1:], out["gt_boxes"][:, :4], 1e-6)
        assert len(out["gt_boxes"]) == 2 or crop
        for *box, label in out["gt_boxes"]:
            y, x = np.nonzero((red if label == 1 else blue) > 165)
            np.testing.assert_allclose(box, (x.min(), y.min(), x.max(), y.max()), atol=1.2)


def test_difficult_and_crowd_objects_are_marked_as_ignored(voc, tmp_path):
    first, second, *_ = records(voc)
    first.object[0].difficult = first.object[1].crowd = True
    net = data_layer(tmp_path / "db", [first, second], "shuffle: false")
    assert [net.forward()["gt_boxes"][:, 4].tolist() for _ in range(2)] == [[-1, -2], [1, 2]]


def test_boxes_need_a_batch_of_one(voc, tmp_path):
    with pytest.raises(ValueError, match="batch_size must be 1, got 2; use the solver's iter_size"):
        data_layer(tmp_path / "db", records(voc), "batch_size: 2")

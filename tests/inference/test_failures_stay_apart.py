"""One bad photo spoils no other, and a command that failed can be repeated."""

import os
import resource
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from places import STORED
from synthetic import save, scene

from caffe_dcn import DcnError
from caffe_dcn.inference import fonts
from caffe_dcn.inference.pictures import overlay
from caffe_dcn.inference.prediction import _output_stems
from caffe_dcn.runtime.files import writing, writing_folder

PHOTO, MASK = scene(0, 20, 24)


def test_predict_names_each_failure_and_does_the_rest(tmp_path, cli, capsys):
    photos, out = tmp_path / "photos", tmp_path / "out"
    good = ["a.jfif", "b.gif", "c.avif", "d.TGA", ".e.png"]
    for name in good:
        save(PHOTO, photos / name)
    save(PHOTO, photos / "unnamed", format="PNG")
    save(PHOTO, photos / "odd.png", exif=b"Exif\0\0no TIFF header")
    turned = struct.pack("<IHHHI4sHHI4sI", 8, 2, 274, 3, 1, b"\6", 282, 2, 3, b"72", 0)
    save(PHOTO, photos / "turned.jpg", exif=b"Exif\0\0II*\0" + turned)
    save(PHOTO, photos / "sub/lost.png")
    (photos / "notes.txt").write_text("no photo")

    (photos / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (photos / "gone.jpg").symlink_to("nowhere")
    save(PHOTO, photos / "stack.tif", save_all=True, append_images=[Image.fromarray(PHOTO)])
    save(PHOTO, photos / "taken.png")
    save(MASK, out / "taken_mask.png")
    save(PHOTO, photos / ("long" * 62 + ".png"))
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit) as failure:
        cli("predict", STORED / "segmenter", empty, photos, "--out", out)
    named = sorted(
        Path(it.strip().split(":")[0]).name[:8] for it in str(failure.value).split("\n")[1:]
    )
    assert named == ["empty", "gone.jpg", "longlong", "phone.he", "stack.ti", "taken.pn"]
    done = {it.name.removesuffix("_overlay.jpg") for it in out.glob("*_overlay.jpg")}
    assert done == {"a", "b", "c", "d", ".e", "unnamed", "odd", "turned"}
    assert Image.open(out / "turned_mask.png").size == (20, 24)
    printed = capsys.readouterr()
    assert str(photos / "sub") in printed.out and "%|" not in printed.err


def test_outputs_of_one_name_are_numbered():
    names = ["x/a.png", "y/A.png", "a-3.png", "z/a.jpg"]
    assert list(_output_stems(list(map(Path, names))).values()) == ["a", "A-2", "a-3", "a-4"]


@pytest.mark.parametrize(
    "command",
    [
        "predict DETECTOR photo.png --out out",
        "predict SEGMENTER photo.png --out out",
        "evaluate DETECTOR --split train --results out",
        "offsets SEGMENTER photo.png --out out/figure.png",
        "export SEGMENTER --out out/model.onnx",
        "deform SEGMENTER/deploy.prototxt --layers conv1 --out out/net.prototxt",
    ],
)
def test_a_full_disk_leaves_no_file_and_the_command_repeats(command, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    save(PHOTO, tmp_path / "photo.png")
    words = command.split()
    for kind in ("detector", "segmenter"):
        words = [it.replace(kind.upper(), str(STORED / kind)) for it in words]
    failed = subprocess.run(
        ["caffe-dcn", *words],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1 and "cannot write out/" in failed.stderr
    assert not list(tmp_path.glob("out/*"))
    cli(*words)
    assert list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("exists", [False, True])
def test_what_a_killed_command_left_is_cleared(tmp_path, exists):
    folder = tmp_path / "run"
    if exists:
        folder.mkdir()
    before = folder.stat().st_ino if exists else None
    program = """
import os, pathlib, sys
from caffe_dcn.runtime.files import writing_folder
with writing_folder(pathlib.Path(sys.argv[1]), "last") as draft:
    (draft / "half").touch()
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program, folder]).returncode == -signal.SIGKILL
    with writing_folder(folder, "last") as draft:
        (draft / "last").touch()
        with (
            pytest.raises(DcnError, match="another command is writing"),
            writing_folder(folder, ""),
        ):
            pass
    assert [str(it.relative_to(tmp_path)) for it in tmp_path.rglob("*")] == ["run", "run/last"]
    assert before in (None, folder.stat().st_ino)  # it may be a mount point


def test_sigterm_takes_the_draft_away(new_run, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "caffe_dcn.creating.new_run.store_splits", lambda *_: os.kill(os.getpid(), 15)
    )
    with pytest.raises(SystemExit, match="143"):
        new_run(dataset, tmp_path / "run")
    assert list(tmp_path.iterdir()) == [dataset]


def test_a_file_keeps_its_contents_until_the_new_ones_are_whole(tmp_path):
    (path := tmp_path / "crf.json").write_text("old")
    with pytest.raises(DcnError, match="No space"), writing(path) as draft:
        draft.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "pair", [("道路", "天空"), ("सड़क", "आकाश"), ("ถนน", "ฟ้า"), ("도로", "하늘")]
)
def test_legends_show_any_script(pair):
    assert all(fonts.lettering(name, 12).text == name for name in pair)
    first, second = (overlay(PHOTO, 0 * MASK, [name, "a long name"]).tobytes() for name in pair)
    assert first != second


def test_letters_without_a_font_are_spelt_out():
    assert fonts.lettering("a\U000e0fff", 12).text == "a[E0FFF]"

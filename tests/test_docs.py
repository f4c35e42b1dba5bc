"""The documented examples run as written."""

import re
from pathlib import Path

from nets import make_net
from synthetic import CLASSES, save, scene

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def test_the_layer_reference(capsys):
    for code in examples("layers.md", "python"):
        exec(code, {})
    for definition in [capsys.readouterr().out, *examples("layers.md", "protobuf")]:
        assert make_net(definition).outputs


def test_the_python_api(trained_run, trained_detector, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(scene(9)[0], tmp_path / "photo.jpg")
    Path("runs").mkdir()
    Path("runs/mine").symlink_to(trained_run)
    for code in examples("segmentation.md", "python"):
        exec(code, {})
    assert capsys.readouterr().out.strip() in CLASSES

    Path("runs/mine").unlink()
    Path("runs/mine").symlink_to(trained_detector("rfcn"))
    save(scene(0)[0], tmp_path / "photo.jpg", quality=100)
    exec(*examples("detection.md", "python"), {})
    assert CLASSES[1] in capsys.readouterr().out

"""The documented examples run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from nets import make_net
from places import PROJECT
from synthetic import CLASSES, save, scene

from caffe_dcn.cli.arguments import parser

DOCS = PROJECT / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


def test_the_layer_reference(capsys):
    for code in examples("layers.md", "python"):
        exec(code, {})
    for definition in [capsys.readouterr().out, *examples("layers.md", "protobuf")]:
        assert make_net(definition).outputs


def test_the_exported_model(trained_run, tmp_path, monkeypatch, cli, capsys):
    monkeypatch.chdir(tmp_path)
    save(scene(9)[0], tmp_path / "photo.jpg")
    cli("export", shutil.copytree(trained_run, "runs/mine"))
    exec(*examples("import-export.md", "python"), {})
    assert capsys.readouterr().out == "(128, 160)\n"


@pytest.mark.parametrize(
    "page", [*DOCS.glob("*.md"), DOCS.parent / "README.md"], ids=lambda it: it.name
)
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for command in re.findall(
        r"^(?:mpirun .*)?caffe-dcn (?!.*MODEL|.*SCORING)(.*)",
        text.replace("\\\n", ""),
        re.MULTILINE,
    ):
        assert parser().parse_args(shlex.split(command, comments=True)).action
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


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

"""Editing and training run folders."""

import subprocess


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def caffe_train(run, *options):
    command = ["caffe", "train", "-solver", run / "solver.prototxt", *options]
    return subprocess.run(command, cwd="/", capture_output=True, text=True)


def snapshots(run):
    return sorted(path.name for path in (run / "snapshots").iterdir() if path.suffix != ".lock")

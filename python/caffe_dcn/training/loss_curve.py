"""The training loss, from Caffe's log to a picture."""

import re
from pathlib import Path
from typing import NamedTuple

from caffe_dcn.runtime.files import writing

_LOSS_LINE = re.compile(r"\] Iteration (\d+)\b.*, loss = (\S+)$")


class Point(NamedTuple):
    iteration: int
    loss: float


def parse_loss(line: str) -> Point | None:
    match = _LOSS_LINE.search(line)
    return Point(int(match[1]), float(match[2])) if match else None


def draw_loss_curve(log: Path, picture: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, so training starts without it

    # Where a resumed run repeats iterations, the later values stand.
    losses = dict(filter(None, map(parse_loss, log.read_text("utf-8", "replace").splitlines())))
    iterations = sorted(losses)
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(iterations, [losses[i] for i in iterations])
    axes.set(xlabel="iteration", ylabel="training loss", ylim=(0, None))
    axes.grid(alpha=0.3)
    with writing(picture) as draft:
        figure.savefig(draft)

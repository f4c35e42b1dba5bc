"""Times `new` and `evaluate` on ever more images, with their peak memory. Prints Markdown.

Usage: .venv/bin/python benchmarks/many_images.py runs/quickstart/data
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

from measuring import print_row

COUNTS = 1000, 10_000


def seconds_and_mb(*arguments: str | Path) -> str:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("caffe-dcn"), *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss // 1024} MB"


def lengthen(data: Path, split: str, count: int) -> None:
    """Repeats the quick start's images under new names, in its list and in its COCO file."""
    listing, annotations = data / f"{split}.txt", data / f"annotations/instances_{split}.json"
    coco = json.loads(annotations.read_text())
    objects = defaultdict(list)
    for it in coco["annotations"]:
        objects[it["image_id"]].append(it)
    originals, coco["images"], coco["annotations"], lines = coco["images"], [], [], []
    for number, image in enumerate(islice(cycle(originals), count)):
        name = f"{count}-{number}.png"
        for folder in (split, f"{split}-masks"):
            (data / folder / name).hardlink_to(data / folder / image["file_name"])
        lines.append(f"{split}/{name} {split}-masks/{name}\n")
        coco["images"].append({"id": number, "file_name": name})
        for it in objects[image["id"]]:
            coco["annotations"].append(it | {"id": len(coco["annotations"]), "image_id": number})
    listing.write_text("".join(lines))
    annotations.write_text(json.dumps(coco))


def main() -> None:
    print_row("Model", "Images in each split", "`new`", "`evaluate`")
    print_row(*["---"] * 4)
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            data = shutil.copytree(sys.argv[1], Path(folder, "data"))
            for split in ("train", "val"):
                lengthen(data, split, count)
            for model in ("deeplab", "rfcn"):
                run = Path(folder, model)
                made = seconds_and_mb(
                    "new", model, "--data", data, "--out", run, "--backbone", "resnet18"
                )
                scored = seconds_and_mb("evaluate", run, "--weights", run / "initial.caffemodel")
                print_row(model, str(count), made, scored)


if __name__ == "__main__":
    main()

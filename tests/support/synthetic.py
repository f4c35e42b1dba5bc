"""Small datasets and weight files for tests."""

import json
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

CLASSES = ["ground", 'a "red" thing', "niebieski żuk"]
COLOURS = np.array([(90, 140, 90), (230, 30, 30), (30, 30, 230)])


def scene(seed, height=64, width=80):
    """An RGB image and its mask: a block of each class on the ground, and an unlabelled corner."""
    random = np.random.default_rng(seed)
    mask = np.zeros((height, width), np.uint8)
    for label, left in zip(random.permutation([1, 2]), (0, width // 2), strict=True):
        top = random.integers(height // 3 + 1)
        mask[top : top + 2 * height // 3, left : left + 2 * width // 5] = label
    image = (COLOURS[mask] + random.integers(-20, 20, (height, width, 3))).astype(np.uint8)
    mask[-2:, -2:] = 255
    return image, mask


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_list_dataset(root):
    for split, seeds in {"train": range(6), "val": range(6, 8)}.items():
        for seed in seeds:
            image, mask = scene(seed)
            save(image, root / f"images/{seed}.png")
            save(mask, root / f"masks/{seed}.png")
        (root / f"{split}.txt").write_text(
            "".join(f"images/{s}.png masks/{s}.png\n" for s in seeds)
        )
    (root / "classes.txt").write_text("\n".join(CLASSES) + "\n", "utf-8")
    return root


def boxes_of(mask):
    """The inclusive box of each class of object in a scene, by name."""
    places = {CLASSES[label]: np.nonzero(mask == label) for label in (1, 2)}
    return {
        name: tuple(map(int, (x.min(), y.min(), x.max(), y.max())))
        for name, (y, x) in places.items()
    }


def voc_xml(objects, size=(64, 80), extra=""):
    """`objects` are names with corners as the file has them, counted from 1."""
    tags = ("xmin", "ymin", "xmax", "ymax")
    elements = "".join(
        f"<object><name>{escape(name)}</name>{extra}<bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
        + "</bndbox></object>\n"
        for name, box in objects
    )
    size = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    return f"<annotation>\n{size}\n{elements}</annotation>\n"


def write_voc_boxes(root):
    """Four scenes, which are both train and val."""
    for folder in ("Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for seed in range(4):
        image, mask = scene(seed)
        save(image, root / f"JPEGImages/{seed}.png")
        objects = [(name, np.add(box, 1)) for name, box in boxes_of(mask).items()]
        (root / f"Annotations/{seed}.xml").write_text(voc_xml(objects), "utf-8")
    for split in ("train", "val"):
        (root / f"ImageSets/Main/{split}.txt").write_text("0\n1\n2\n3\n")
    return root


def write_coco_boxes(root):
    """The same scenes as a labelling tool exports them: gapped ids, and an unused parent."""
    ids = {CLASSES[1]: 1, CLASSES[2]: 7}
    categories = [{"id": 0, "name": "things", "supercategory": "none"}]
    categories += [{"id": id, "name": name, "supercategory": "things"} for name, id in ids.items()]
    for split in ("train", "valid"):
        images, annotations = [], []
        for seed in range(4):
            image, mask = scene(seed)
            save(image, root / split / f"{seed}.png")
            images.append({"id": 10 * seed, "file_name": f"{seed}.png", "height": 64, "width": 80})
            for name, (x1, y1, x2, y2) in boxes_of(mask).items():
                box = [x1, y1, x2 - x1 + 1, y2 - y1 + 1]
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": 10 * seed,
                        "category_id": ids[name],
                        "bbox": box,
                        "area": box[2] * box[3],
                        "iscrowd": 0,
                    }
                )
        contents = {
            "info": {},
            "images": images,
            "annotations": annotations,
            "categories": categories,
        }
        (root / split / "_annotations.coco.json").write_text(json.dumps(contents))
    return root


def write_resnet(path, backbone):
    """Random weights under torchvision's names, scaled to keep activations near 1."""
    random = np.random.default_rng(0)
    arrays = {}

    def layer(conv, norm, outputs, inputs, kernel, gain=1.0):
        deviation = np.sqrt(2 / (inputs * kernel**2))
        arrays[f"{conv}.weight"] = random.normal(0, deviation, (outputs, inputs, kernel, kernel))
        arrays[f"{norm}.weight"] = gain * random.uniform(0.8, 1.2, outputs)
        arrays[f"{norm}.running_var"] = random.uniform(0.8, 1.2, outputs)
        arrays[f"{norm}.bias"], arrays[f"{norm}.running_mean"] = random.normal(
            0, 0.05, (2, outputs)
        )

    counts = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
    layer("conv1", "bn1", 64, 3, 7)
    channels = 64
    for stage, count in enumerate(counts[backbone], 1):
        w = 32 << stage
        path_layers = [(w, 3), (w, 3)] if backbone == "resnet18" else [(w, 1), (w, 3), (4 * w, 1)]
        for block in (f"layer{stage}.{index}" for index in range(count)):
            if channels != path_layers[-1][0]:
                layer(
                    f"{block}.downsample.0",
                    f"{block}.downsample.1",
                    path_layers[-1][0],
                    channels,
                    1,
                    0.7,
                )
            for i, (outputs, kernel) in enumerate(path_layers, 1):
                gain = 0.2 if i == len(path_layers) else 1
                layer(f"{block}.conv{i}", f"{block}.bn{i}", outputs, channels, kernel, gain)
                channels = outputs
    save_file({name: array.astype(np.float32) for name, array in arrays.items()}, path)
    return path

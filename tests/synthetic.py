"""Small datasets and weight files for tests."""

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

"""Masks, overlays and boxes for people to look at."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from caffe_dcn.inference.detections import Detection
from caffe_dcn.inference.fonts import lettering
from caffe_dcn.runtime.images import Pixels

_OPACITY = 0.55
_GOLDEN_RATIO = 0.618034


def class_colours(classes: Sequence[str]) -> list[tuple[int, int, int]]:
    """Hues a golden ratio apart, in three shades, so that a few classes are easy to tell apart."""
    colours = []
    for index, name in enumerate(classes):
        saturation, value = ((0.9, 1), (1, 0.65), (0.45, 1))[index % 3]
        rgb = colorsys.hsv_to_rgb((0.55 + index * _GOLDEN_RATIO) % 1, saturation, value)
        red, green, blue = (0 if name.lower() == "background" else round(255 * c) for c in rgb)
        colours.append((red, green, blue))
    return colours


def palette_mask(mask: Pixels, classes: Sequence[str]) -> Image.Image:
    """Shows in colour, while each pixel's value stays its class index."""
    picture = Image.fromarray(mask)
    picture.putpalette([channel for colour in class_colours(classes) for channel in colour])
    return picture


def overlay(rgb: Pixels, mask: Pixels, classes: Sequence[str]) -> Image.Image:
    """The photo tinted by class, beside a legend of the classes in it."""
    colours = palette_mask(mask, classes)
    tinted = Image.blend(Image.fromarray(rgb), colours.convert("RGB"), _OPACITY)
    present = np.flatnonzero(colours.histogram()).tolist()
    legend = _legend(classes, present, text_size=max(12, tinted.height // 28))

    size = (tinted.width + legend.width, max(tinted.height, legend.height))
    picture = Image.new("RGB", size, "white")
    picture.paste(tinted)
    picture.paste(legend, (tinted.width, 0))
    return picture


def labelled_boxes(
    rgb: Pixels, detections: Sequence[Detection], classes: Sequence[str]
) -> Image.Image:
    """The photo with a frame, name and score on each object, the best on top."""
    picture = Image.fromarray(rgb)
    draw, colours = ImageDraw.Draw(picture), class_colours(classes)
    text_size = max(10, min(picture.size) // 30)
    margin = max(2, text_size // 6)
    for name, label, score, box in reversed(detections):
        red, green, blue = colour = colours[label]
        draw.rectangle(box, outline=colour, width=margin)
        text, font = lettering(f"{name} {score:.2f}", text_size)
        width, height = font.getlength(text) + 2 * margin, text_size + 2 * margin
        left, top = max(0, min(box[0], picture.width - width)), max(0, box[1] - height)
        draw.rectangle((left, top, left + width, top + height), colour)
        ink = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 128 else "white"
        draw.text((left + margin, top + height / 2), text, ink, font, anchor="lm")
    return picture


def _legend(classes: Sequence[str], shown: list[int], text_size: int) -> Image.Image:
    names, colours = [lettering(it, text_size) for it in classes], class_colours(classes)
    margin, line = text_size // 2, text_size * 3 // 2
    text_width = max(round(font.getlength(text)) for text, font in names)
    legend = Image.new("RGB", (2 * margin + line + text_width, margin + line * len(shown)), "white")
    draw = ImageDraw.Draw(legend)
    for row, index in enumerate(shown):
        top = margin + row * line
        draw.rectangle((margin, top, margin + text_size, top + text_size), colours[index])
        text, font = names[index]
        draw.text((margin + line, top + text_size / 2), text, "black", font, anchor="lm")
    return legend

"""The objects of a VOC annotation file."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from caffe_dcn.datasets.boxes import Object, class_name, numbers, require_pixels, require_size
from caffe_dcn.datasets.dataset import Size
from caffe_dcn.runtime.errors import DcnError, explaining
from caffe_dcn.runtime.files import within_limit
from caffe_dcn.runtime.pycaffe import Message

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Annotation:
    """Tags count in any letter case and namespace, and objects at any depth."""

    def __init__(self, path: Path) -> None:
        parser = etree.XMLParser(remove_comments=True, remove_pis=True, resolve_entities="internal")
        with explaining(str(path), OSError, etree.LxmlError, ValueError):
            self._root = etree.fromstring(within_limit(path).read_bytes(), parser)
        for element in self._root.iter("*"):
            element.tag = str(element.tag).rpartition("}")[2].lower()
        if self._root.tag != "annotation":
            raise DcnError(f"{path}: holds <{self._root.tag!s}>, not a VOC <annotation>")

    def names(self) -> list[str]:
        return [class_name(_text(it, "name")) for it in self._root.iter("object")]

    def objects(self, size: Size) -> Iterator[tuple[str, Message]]:
        require_size((_text(self._root, f"size/{side}") for side in ("height", "width")), size)
        for box in self._root.iter("bndbox"):
            # Those of a person's parts are no objects.
            owners = [it.tag for it in box.iterancestors()]
            if owners[0] != "object" and not {"object", "part"} <= set(owners):
                raise ValueError(f"a <bndbox> lies in <{owners[0]!s}>, and not in an <object>")
        for element in self._root.iter("object"):
            if (flag := _text(element, "difficult").lower()) not in _FLAGS:
                raise ValueError(f"<difficult> must be 0 or 1, got '{flag}'")
            if not (boxes := element.findall("bndbox")):
                raise KeyError("bndbox")
            for box in boxes:
                fields = {it.tag: it.text or "" for it in box}
                corners = numbers(fields[tag] for tag in ("xmin", "ymin", "xmax", "ymax"))
                if not any(corners):  # a stray click
                    continue
                require_pixels(corners)
                x1, y1 = (max(value - 1, 0) for value in corners[:2])
                x2, y2 = min(corners[2], size[1]) - 1, min(corners[3], size[0]) - 1
                if x2 < x1 or y2 < y1:
                    raise ValueError(f"the box {corners} is reversed, or off the image")
                found = Object(x1=x1, y1=y1, x2=x2, y2=y2, difficult=_FLAGS[flag])
                yield class_name(_text(element, "name")), found


def _text(element: etree._Element, path: str) -> str:
    return element.findtext(path, "").strip()

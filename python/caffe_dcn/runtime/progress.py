"""Progress bars, which appear only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def image_progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(items, doing, total, unit="image", disable=None)

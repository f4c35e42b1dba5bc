"""Progress bars, which appear only on a terminal."""

from collections.abc import Iterable

from tqdm import tqdm


def image_progress[Item](
    items: Iterable[Item], doing: str, total: int | None = None
) -> Iterable[Item]:
    return tqdm(items, doing, total, unit="image", disable=None)

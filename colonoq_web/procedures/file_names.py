"""What a video's file name says: its words, and its place among the parts of a recording."""

import re
import unicodedata
from collections.abc import Iterable
from os.path import splitext

_NUMBER = re.compile(r"([0-9]{1,30})")
_WORD = re.compile(r"[^\W_]+")


def caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> tuple[str, ...]:
    """Without letter case and punctuation. References and headings are compared so too."""
    return tuple(_WORD.findall(caseless(text)))


def natural_key(name: str) -> list[str | int]:
    """Sorts VID_9 before VID_10, and A.mp4 before A-2.mp4."""
    pieces = _NUMBER.split(_stem(name))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def numbered_alike(names: Iterable[str]) -> bool:
    """Whether the names differ in their numbers alone, as a recorder's parts do."""
    return len({words(_NUMBER.sub(" ", _stem(name))) for name in names}) <= 1


def continues(name: str, others: list[str]) -> bool:
    """Whether this is plainly another part, and not the same recording saved again."""
    endings = {each.rpartition(".")[2].casefold() for each in (name, *others) if "." in each}
    is_new = words(_stem(name)) not in [words(_stem(each)) for each in others]
    return is_new and len(endings) <= 1 and numbered_alike([name, *others])


def _stem(name: str) -> str:
    return splitext(name)[0].casefold()  # noqa: PTH122 - folders are part of the order

"""Names of sites and physicians, which people type in many ways."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import models, transaction

# Soft hyphens, zero-width characters, marks of direction and the like. Copying brings them along.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef]"
    # Inside a Persian or Indic word, a joiner shows.
    "|(?<![^ -~])[\u200c\u200d]+|[\u200c\u200d]+(?![^ -~])"
)
_TYPED_ALIKE = str.maketrans(
    {".": " "}
    | dict.fromkeys("\u2018\u2019\u02bc`", "'")
    | dict.fromkeys("\u2010\u2012\u2013\u2014", "-")
)
_BETWEEN_INITIALS = re.compile(r"(?<=\b[^\W\d]) (?=[^\W\d]\b)")
_PLACEHOLDER = re.compile(
    r"((dr |doctor )?(unknown( unknown)?|tb[acd])|unk|pending|missing|null|n ?a|n k|nan|no data"
    r"|un(specified|assigned|allocated|defined|recorded)|to be (confirmed|determined|assigned)"
    r"|(not|none) (yet )?(known|recorded|specified|stated|given|available|applicable|assigned"
    r"|allocated|documented|entered|listed|provided|set))"
    r"( (physician|doctor|dr|endoscopist|provider|consultant|site))?"
)
_NO_NAME = re.compile(r"\W*+((none|nil)\W*)?|\W(blank|empty)\W|\\n")


def without_invisibles(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text).strip()


def means_unknown(text: str) -> bool:
    """Dashes and question marks do; a tick or a plus sign says something."""
    text = without_invisibles(text)
    if said := " ".join(re.findall(r"[^\W_]+", name_key(text))):
        return bool(_PLACEHOLDER.fullmatch(said))
    return not text.strip("-\N{EN DASH}\N{EM DASH}?._ ")


def names_nothing(text: str) -> bool:
    """Of a count, "none" may mean 0. Of a name it cannot, and Na and Nan are names."""
    if text in ("Na", "Nan"):
        return False
    return means_unknown(text) or bool(_NO_NAME.fullmatch(name_key(text)))


def name_key(name: str) -> str:
    """What two spellings share when they differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def loose_key(name: str) -> str:
    """Also without what nobody sees or means: "Dr. J.R. Ode" and "Dr JR Ode" share it."""
    plain = name_key(without_invisibles(name)).translate(_TYPED_ALIKE)
    return _BETWEEN_INITIALS.sub("", " ".join(plain.split()))


_Subject = TypeVar("_Subject")


class Spellings(dict[str, _Subject]):
    """Subjects by the key of each of their names."""

    def __init__(self, named: Iterable[tuple[str, _Subject]] = ()) -> None:
        self._loosely: dict[str, set[_Subject]] = {}
        for name, subject in named:
            self.add(name, subject)

    def add(self, name: str, subject: _Subject) -> None:
        self[name_key(name)] = subject
        self._loosely.setdefault(loose_key(name), set()).add(subject)

    def fitting(self, name: str) -> set[_Subject]:
        """Several only where two that are stored differ in no more than a full stop, say."""
        key = name_key(name)
        return {self[key]} if key in self else self._loosely.get(loose_key(name), set())

    def only(self, name: str) -> _Subject | None:
        fitting = self.fitting(name)
        return next(iter(fitting)) if len(fitting) == 1 else None


class Named(models.Model):
    name = models.CharField(max_length=100)
    key = models.TextField(unique=True, editable=False)

    class Meta:
        abstract = True
        ordering = ["key"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic  # with what its signal's receivers write
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.name = " ".join(self.name.split())
        self.key = name_key(self.name)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        others = type(self)._default_manager.exclude(pk=self.pk)
        kind, stored = self._meta.verbose_name, Spellings((each.name, each) for each in others)
        if self.key != name_key(self.name) and stored.fitting(self.name):
            raise ValidationError({"name": f"A {kind} of this name exists."})

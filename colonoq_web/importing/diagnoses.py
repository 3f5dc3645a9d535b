"""A place and a diagnosis in free text as a finding. A wording that is not understood waits."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache

from colonoq_web.accounts.names import name_key
from colonoq_web.importing.cells.free_text import masked
from colonoq_web.importing.wording import Jar, Rules
from colonoq_web.procedures import findings
from colonoq_web.procedures.models import Histology, Wording
from colonoq_web.procedures.patients import keyed_hash
from colonoq_web.procedures.revisions import Entries, Entry, version_of

# Before an addendum that comes without its jar's diagnosis. It is for a person to read.
ADDENDUM = "Addendum, counted as a further jar (correct the first one if this changes it): "
_PROSE = re.compile(r"[^\W\d]{3}\W.*[^\W\d]{3}", re.DOTALL)


class Diagnoses:
    """Reads one file's or request's, and remembers those that will wait."""

    def __init__(self, phrases: Mapping[str, Mapping[str, str]] | None = None) -> None:
        rules = Rules(phrases)
        self.read = cache(rules.jar)
        self._says_pending = cache(rules.says_pending)
        self._key = cache(_key_of)
        self._entry = cache(self._without_label)
        self._classified = cache(_classified_at)
        self.waiting: dict[str, Wording] = {}

    def entry(
        self,
        site_id: int,
        *,
        kind: str,
        label: str = "",
        place_text: str = "",
        diagnosis: str = "",
        size_mm: float | None = None,
        case: str = "",
        reported_on: date | None = None,
        from_file: bool = False,
        status: str = "",
        additions: Sequence[str] = (),
    ) -> Entry:
        """`additions` are further diagnoses of the same jar, of which none is known to be last.

        For a site that has yet to be made, give 0 to preview, and read it anew to write.
        """
        read = self._entry(site_id, place_text, (diagnosis, *additions), size_mm)
        return Entry(kind, case, label, *read, reported_on, from_file, status)

    def _without_label(
        self, site_id: int, place: str, texts: tuple[str, ...], size_mm: float | None
    ) -> tuple[str, float | None, str, str | None, str]:
        said = [text for text in texts if self._is_a_result(place, text)]
        jars = [self.read(place, text) for text in said or [""]]
        jar, text = jars[0], "\n\n".join(said)
        is_apart = text.startswith(ADDENDUM) and jar.histology != Histology.OUTSIDE
        if is_apart or any(each.histology != jar.histology for each in jars):
            jar = Jar(jar.place, "", jar.place_in_doubt)
        version = version_of(name_key(place), name_key(text), size_mm)
        if jar.histology == Histology.OUTSIDE or not said:
            histology = jar.histology if jar.histology == Histology.OUTSIDE else ""
            return jar.place, size_mm, histology, None, version
        in_doubt = place if jar.place_in_doubt else ""
        classified = self._classified(site_id)
        if jar.histology and not (classified and self._key(site_id, in_doubt, text) in classified):
            return jar.place, size_mm, jar.histology, None, version
        key = self._key(site_id, in_doubt, text)
        if key not in classified:
            wording = Wording(key, site_id=site_id, place=_masked(in_doubt), text=_masked(text))
            self.waiting[key] = wording
        return jar.place, size_mm, classified.get(key, ""), key, version

    def _is_a_result(self, place: str, text: str) -> bool:
        is_read = self.read(place, text).histology not in ("", Histology.OUTSIDE)
        return is_read or not self._says_pending(text)

    def keep(self, given: Entries) -> dict[int, list[Entry]]:
        """Stores the wordings that these wait for. Call it in the transaction that writes them."""
        used = {each.wording_id for entries in given.values() for each in entries}
        return findings.keep_wordings([w for key, w in self.waiting.items() if key in used], given)


def _key_of(site_id: int, place: str, text: str) -> str:
    wording = f"{name_key(place)}\0{name_key(text).rstrip('. ')}"
    return f"{keyed_hash(wording)}-{site_id}"


def _classified_at(site_id: int) -> dict[str, str]:
    known = Wording.objects.filter(site=site_id).exclude(histology="")
    return dict(known.values_list("key", "histology"))


def _masked(text: str) -> str:
    """A code on its own stays, since it is all that there is to classify."""
    return masked(text) if _PROSE.search(text) else text

"""A list of findings that another system sends, in place of those of the kinds that it holds.

It may be a repeat, whose findings a person has corrected since, or what the sender has just
fetched, with the laboratory's jars and those added by hand. Neither may change anything.
"""

from collections.abc import Callable, Sequence

from colonoq_web.procedures.findings import counts_of
from colonoq_web.procedures.models import CountsFrom, Finding, FindingKind, Histology
from colonoq_web.procedures.revisions import Entry, revised, version_of_values

_Counts = tuple[int | None, int | None]  # adenomas and serrated lesions
_Test = Callable[[Entry, Entry], bool]  # of a stored finding, and a sent one


def replaced(stored: Sequence[Entry], sent: Sequence[Entry]) -> list[Entry]:
    """Findings that were added by hand stay. An empty list holds both kinds, but spares a
    laboratory's file, of which a sender that found no polyp knows nothing."""
    if not sent:
        return [each for each in stored if each.from_file or not each.version]
    kinds = sorted({each.kind for each in sent})
    orders = [(_was_said_before, _looks_the_same), (_looks_the_same, _was_said_before)]
    pairs = max((_pairs(stored, sent, tests) for tests in orders), key=len)
    after = [_read_again(old, sent[index]) for index, old in pairs.items()]
    unpaired = [new for index, new in enumerate(sent) if index not in pairs]
    paired = set(pairs.values())
    after += revised([old for old in stored if old not in paired], unpaired, whole=kinds)
    return sorted(after, key=lambda each: (each.id is None, each.id))


def _pairs(
    stored: Sequence[Entry], sent: Sequence[Entry], tests: Sequence[_Test]
) -> dict[int, Entry]:
    """The stored finding that each sent one stands for, by its place in the list."""
    left, pairs = list(stored), {}
    for is_the_same in tests:
        for index, new in enumerate(sent):
            alike = (old for old in left if (old.kind, old.label) == (new.kind, new.label))
            if index not in pairs and (
                old := next((o for o in alike if is_the_same(o, new)), None)
            ):
                left.remove(old)
                pairs[index] = old
    return pairs


def _looks_the_same(old: Entry, new: Entry) -> bool:
    same = (old.place, old.size_mm, old.histology) == (new.place, new.size_mm, new.histology)
    return same and (bool(new.histology) or new.wording_id in (None, old.wording_id))


def _was_said_before(old: Entry, new: Entry) -> bool:
    if old.version == new.version:
        return True
    if old.wording_id and _looks_the_same(old._replace(histology=""), new):
        return True  # It was fetched before a person classified its diagnosis.
    return old.corrected and version_of_values(new) in old.superseded


def _read_again(old: Entry, new: Entry) -> Entry:
    """The rules may understand the same diagnosis otherwise by now."""
    if old.version == new.version and old.histology != new.histology:
        return revised([old], [new], whole=[old.kind])[0]
    return old


def counts_from(findings: Sequence[Entry]) -> _Counts | None:
    """None if the counts do not follow from these."""
    adenomas, serrated, origin = counts_of(*_jars_and_polyps(findings), complete=False)
    return (adenomas, serrated) if origin == CountsFrom.FINDINGS else None


def least_counts(findings: Sequence[Entry | Finding]) -> tuple[int, int]:
    """Whatever those that are pending turn out to be."""
    jars, polyps = _jars_and_polyps(findings)
    adenomas, serrated, _ = counts_of([], jars or polyps, complete=True)
    return adenomas or 0, serrated or 0


def _jars_and_polyps(findings: Sequence[Entry | Finding]) -> tuple[list[str], list[str]]:
    in_colon = [each for each in findings if each.histology != Histology.OUTSIDE]
    jars = [each.histology for each in in_colon if each.kind == FindingKind.JAR]
    return jars, [each.histology for each in in_colon if each.kind == FindingKind.POLYP]

"""Finding a video's procedure from the reference in its file name."""

import re
from calendar import month_abbr, month_name
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import PurePath

from django.utils import timezone

from colonoq_web.accounts.models import Site
from colonoq_web.procedures.bulk import batches
from colonoq_web.procedures.file_names import caseless, continues, words
from colonoq_web.procedures.models import Procedure, Video

_YEAR = r"(?:19|20)\d\d"
_MONTH = "(?<![a-z])(?:" + "|".join([*month_name[1:], *month_abbr[1:], "sept"]).lower() + ")"
_PLAIN_DAY = (
    rf"{_YEAR}([-_.])\d\d?\1\d\d?|\d\d?([-_.])\d\d?\2{_YEAR}"
    r"|20\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
)
_OTHER_DAY = (
    rf"{_YEAR}[-_. ]?{_MONTH}[-_. ]?\d\d?|\d\d?[-_. ]?{_MONTH}[-_. ]?(?:{_YEAR}|\d\d)"
    rf"|{_MONTH}[-_. ]?\d\d?[-_., ]+{_YEAR}|{_YEAR} \d\d \d\d|\d\d \d\d {_YEAR}"
    r"|\d\d?([-_.])\d\d?\3\d\d|\d{8}"
)
_CLOCK = r"(?:[01]\d|2[0-3])(?:[-_.]?[0-5]\d){1,2}"
# Digits in these forms are never taken for a reference. Those in the other forms might be one.
_PLAIN_DATE = re.compile(rf"(?<!\d)(?:{_PLAIN_DAY})(?:[-_ t]{_CLOCK})?(?!\d)")
_ANY_DATE = re.compile(
    rf"(?<!\d)(?:{_PLAIN_DAY}|{_OTHER_DAY})(?P<time>[-_ t]?{_CLOCK}(?![-_.]{_YEAR}))?(?!\d)"
)
_TIME_OF_DAY = re.compile(
    r"(?<!\d)(?<!\d\d[-.])(?:[01]\d|2[0-3])([-_.])[0-5]\d\1[0-5]\d(?![-_.]?\d)"
)
_DAY_FORMATS = [
    order.format(year=year, month=month)
    for order in ("{year} {month} %d", "%d {month} {year}", "{month} %d {year}")
    for year in ("%Y", "%y")
    for month in ("%m", "%b")
]
_COUNTED = r"(?:vid|video|mov|img|clip|part|file|rec|seq)"
_COUNTER = re.compile(rf"(?<![^\W_]){_COUNTED}[-_ ]\d{{1,4}}(?!\d)")
_MOST_WORDS = 8
# Shorter numbers are more often a room or a part than a reference.
_SHORTEST_INNER_NUMBER = 4
# Below this lie the years, the times of day and nearly all of a recorder's counts.
_LEAST_UNUSUAL_NUMBER = 2400
_LEAST_UNMISTAKABLE_NUMBER = 10_000_000
_RECENT_DAYS = 7
# A date further from the procedure's is a birth date, or that of a clock which was never set.
_RELEVANT_YEARS = 10


@dataclass(frozen=True)
class Candidate:
    """The procedure whose reference is in a video's name."""

    procedure: Procedure
    doubt: str  # why that is not enough, if it is not


def procedure_for(file_name: str, site: Site) -> Procedure | None:
    """For a file that is arriving now."""
    arriving = Video(name=file_name, site=site, received_at=timezone.now())
    return next((procedure for _, procedure in matches([arriving])), None)


def matches(videos: Sequence[Video]) -> Iterator[tuple[Video, Procedure]]:
    """A procedure that has video by then takes only what is plainly a further part.

    Videos that it has by their time alone do not count, since a reference goes first.
    """
    for video, found in zip(videos, candidates_for(videos), strict=True):
        if found and not found.doubt:
            parts = list(
                found.procedure.videos.filter(time_match="").values_list("name", flat=True)
            )
            if continues(video.name, parts):
                yield video, found.procedure


def candidates_for(videos: Sequence[Video]) -> list[Candidate | None]:
    """For each video in turn. Their procedures are looked up together."""
    runs = [(video, _runs(_stem(video.name))) for video in videos]
    keys = {key for _, its in runs for key in its}
    by_key = defaultdict(list)
    for some in batches(keys):
        named = Procedure.objects.filter(reference_key__in=some)
        for procedure in named.select_related("physician"):
            by_key[procedure.site_id, procedure.reference_key].append(procedure)
    return [
        _candidate(video, [each for key in its for each in by_key.get((video.site_id, key), [])])
        for video, its in runs
    ]


def _candidate(video: Video, named: list[Procedure]) -> Candidate | None:
    stem = _stem(video.name)
    found = [procedure for procedure in named if _is_meant(procedure, stem)]
    if len(found) > 1:
        # A-100-2.mp4 belongs to A-100-2 rather than to A-100; A-100_2.mp4 could belong to either.
        found = [
            each
            for each in found
            if caseless(each.reference) in stem
            and all(f" {other.reference_key} " in f" {each.reference_key} " for other in found)
        ]
    if len(found) != 1:
        return None
    return Candidate(found[0], _doubt(found[0], stem, timezone.localdate(video.received_at)))


def _stem(file_name: str) -> str:
    return caseless(PurePath(file_name).stem)


def _runs(text: str) -> set[str]:
    named = words(text)
    return {
        " ".join(named[first : first + length])
        for first in range(len(named))
        for length in range(1, _MOST_WORDS + 1)
    }


def _is_meant(procedure: Procedure, stem: str) -> bool:
    """Whether the reference is more than a piece of a date, a time or a recorder's counter."""
    key = procedure.reference_key
    if _holds_a_date(procedure) or key == " ".join(words(stem)):
        return True
    undated = _PLAIN_DATE.sub(" date ", stem)
    if not key.isdigit():
        return key in _runs(undated)
    numbers = words(_COUNTER.sub(" counter ", undated))
    return key in (numbers if len(key) >= _SHORTEST_INNER_NUMBER else numbers[:1])


def _holds_a_date(procedure: Procedure) -> bool:
    reference = caseless(procedure.reference)
    return bool(_PLAIN_DATE.search(reference)) and not _PLAIN_DATE.fullmatch(reference)


def _doubt(procedure: Procedure, stem: str, received_on: date) -> str:
    key, day = procedure.reference_key, procedure.performed_on
    rest = _without_reference(stem, procedure)
    days = _days_in(rest)
    # Six digits are too often something else to count against a procedure.
    if day in days.union(*map(_readings, re.findall(r"(?<!\d)\d{6}(?!\d)", rest))):
        return ""
    # 10-15-30 is a time, since as a date it has yet to come.
    times = {each for found in _TIME_OF_DAY.finditer(rest) for each in _readings(found[0])}
    others = days - {each for each in times if each > received_on}
    if any(abs(each.year - day.year) <= _RELEVANT_YEARS for each in others):
        return "its name gives another date"
    recent = abs((received_on - day).days) <= _RECENT_DAYS
    if key.replace(" ", "").isdecimal() and not _is_supported(key, stem, recent=recent):
        return "that number could be a time, a year or a recorder's count"
    return ""


def _is_supported(key: str, stem: str, *, recent: bool) -> bool:
    """Whether a bare number can be trusted without a date: by one strong sign, or two weak ones."""
    name, digits = " ".join(words(stem)), key.replace(" ", "")
    labelled = re.search(rf"\b(?:ref|reference|acc|accession) {key}\b", name)
    time_or_day = len(digits) in (6, 8) and (re.fullmatch(_CLOCK, digits) or _readings(digits))
    if labelled or (int(digits) >= _LEAST_UNMISTAKABLE_NUMBER and not time_or_day):
        return True
    alone = bool(re.fullmatch(rf"{key}(?: \d\d?| {_COUNTED} ?\d{{1,4}})?", name))
    counted = len(digits) == 5 and digits.startswith("0")  # as camcorders number their files
    unusual = int(digits) >= _LEAST_UNUSUAL_NUMBER and not (time_or_day or counted)
    return alone + unusual + recent >= 2


def _without_reference(stem: str, procedure: Procedure) -> str:
    """A date within a reference may be that of the booking, and says nothing."""
    spelled = r"[\W_]+".join(map(re.escape, procedure.reference_key.split()))
    reference = rf"(?<![^\W_])(?P<reference>{spelled})(?![^\W_])"
    pattern = reference if _holds_a_date(procedure) else f"{_PLAIN_DATE.pattern}|{reference}"
    return re.sub(pattern, lambda found: "/" if found["reference"] else found[0], stem)


def _days_in(text: str) -> set[date]:
    days = (each[0].removesuffix(each["time"] or "") for each in _ANY_DATE.finditer(text))
    return {reading for day in days for reading in _readings(day)}


def _readings(day: str) -> set[date]:
    """In every order of year, month and day, since a name does not say which it uses."""
    spellings = [" ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", day))]
    if day.isdecimal():
        spellings = [f"{day[:-4]} {day[-4:-2]} {day[-2:]}", f"{day[:2]} {day[2:4]} {day[4:]}"]
    found = set()
    for spelling in spellings:
        for form in _DAY_FORMATS:
            with suppress(ValueError):
                found.add(datetime.strptime(spelling, form).date())  # noqa: DTZ007 - only a day
    return found

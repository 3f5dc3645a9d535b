from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from colonoq_web.importing.cells.dates import AmbiguousDatesError, parse_date, settle_order
from colonoq_web.importing.cells.values import parse_minutes, parse_name
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.reports.examinations import COLONOSCOPY, OTHER, examination_named_in
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.importing.reports.procedure_columns import FIELDS
from colonoq_web.importing.sheet import UnreadableError
from colonoq_web.procedures.directory import lookalikes

pytestmark = pytest.mark.one_database

PARSERS = {name: each.parse for name, each in FIELDS.items()}
PARSERS |= {"withdrawal_min": parse_minutes, "physician": parse_name}
DAYS = st.dates(date(1990, 1, 1), date(2060, 1, 1))
PLAIN = [
    "%Y-%m-%d",
    "%Y/%m/%d 08:30",
    "%Y%m%d",
    "%d-%b-%Y",
    "%b %d %y",
    "%d%b%Y:09:30:00",
    "%F 09.30",
    "%A, %B %d, %Y",
    "%FT23:30:00+01:00",
]
ORDERED = ["%d/%m/%Y", "%m/%d/%Y 1:05 PM", "%d.%m.%y", "%m-%d-%y", "%y-%m-%d"]


@given(DAYS, st.sampled_from(PLAIN))
def test_a_date_that_shows_its_order_needs_none(day, spelling):
    assert parse_date(day.strftime(spelling), "") == day
    assert parse_date(str((day - date(1899, 12, 30)).days), "") == day


@given(st.lists(DAYS, min_size=1, max_size=4), st.sampled_from(ORDERED))
def test_a_column_of_dates_is_read_right_or_not_at_all(days, spelling):
    texts = [day.strftime(spelling) for day in days]
    with suppress(AmbiguousDatesError):
        order = settle_order(texts)
        assert [parse_date(text, order) for text in texts] == days


@pytest.mark.parametrize("spelling", ["25-Mar-14", "25 March 14", "25/03/14", "25.03.14"])
def test_a_short_year_that_may_come_first_follows_the_chosen_order(spelling):
    assert parse_date(spelling, "ymd") == date(2025, 3, 14)
    assert parse_date(spelling, "dmy") == date(2014, 3, 25)
    with pytest.raises(AmbiguousDatesError):
        settle_order([spelling])


@pytest.mark.parametrize("spelling", ["14-Mar-25", "14/03/25"])
def test_a_short_year_comes_last_where_nothing_speaks_against_it(spelling):
    assert parse_date(spelling, settle_order([spelling])) == date(2025, 3, 14)


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (
            COLONOSCOPY,
            "COLONOSCOPY; Ileocolonoscopy; OGD + colonoscopy; Koloskopie; Col; "
            "Colonoscopy, incomplete",
        ),
        (
            OTHER,
            "Flexible sigmoidoscopy; Flexi-sig; FS; Upper GI endoscopy; EGD; Gastroscopy; "
            "ERCP; Pouchoscopy; CT colonoscopy; Colon capsule endoscopy; "
            "Esophagogastroduodenoscopy; EGD w/ biopsy; Sigmoidoscopy, flexible",
        ),
        (
            None,
            "Colonoscopy converted to sigmoidoscopy; Colonoscopy (cancelled); OGD & colon; "
            "Upper and lower GI endoscopy; Endoscopy; EMR; OGD + Colo; EGD/LGI; "
            "Colonscopy + gastroscopy; Colonoscopy (virtual); Polypectomy",
        ),
    ],
)
def test_kinds_of_examination(kind, texts):
    assert {text: examination_named_in(text) for text in texts.split("; ")} == dict.fromkeys(
        texts.split("; "), kind
    )


@given(st.integers(0, 59), st.integers(0, 59))
def test_minutes_and_seconds_in_every_spelling(minutes, seconds):
    for text in (
        f"{minutes}:{seconds:02}",
        f"00:{minutes:02}:{seconds:02}",
        f"{minutes} min {seconds} s",
        f"{minutes * 60 + seconds}s",
    ):
        assert parse_minutes(text) == pytest.approx(minutes + seconds / 60)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("withdrawal_min", "08:30:00", 8.5),
        ("withdrawal_min", "8,5 min", 8.5),
        ("polyps", "2,0", 2),
        ("polyps", "\N{FULLWIDTH DIGIT TWO}", 2),
        ("age", "44.9 years", 44),
        *(
            ("bbps", text, (1, 2, 3))
            for text in ("1+2+3", "1 / 2 / 3", "1-2-3", "R1, T2, L3", "1+2+3 = 6", "6/9 (1+2+3)")
        ),
        ("bbps", "7/9", 7),
        ("bbps", "8 (good)", 8),
        ("bbps_left", "2 - Minor residual staining", 2),
        ("age", "64 y.o.", 64),
        ("withdrawal_min", "0 hours 9 minutes 15 seconds", 9.25),
        ("cecum_reached", "Not reached", False),
        ("cecum_reached", "1.0", True),
        ("indication", "Positive-Test", "positive_test"),
    ],
)
def test_spellings(field, text, value):
    assert PARSERS[field](text) == value


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("withdrawal_min", "02:30:00"),
        ("withdrawal_min", "0.0059"),
        ("withdrawal_min", "8:75"),
        ("withdrawal_min", "inf"),
        ("bbps", "1+2+3=7"),
        ("bbps", "3+3"),
        ("bbps_left", "1 (after washing, 3)"),
        ("bbps", "4+1+1"),
        ("polyps", "1.5"),
        ("polyps", ">10"),
        ("polyps", "none"),
        ("cecum_reached", "-1"),
        ("cecum_reached", "yes?"),
        ("sex", "1"),
        ("reference", "1.23E+11"),
        ("physician", "#N/A"),
    ],
)
def test_doubtful_values_are_refused(field, text):
    with pytest.raises(ValueError, match=r"\.$"):
        PARSERS[field](text)


@pytest.mark.slow
@given(st.text() | st.text("0123456789:.,-/ emins²", max_size=12))
def test_any_text_gives_a_value_or_a_sentence(text):
    for parse in (*PARSERS.values(), lambda each: parse_date(each, "dmy")):
        try:
            outcome = parse(text)
        except ValueError as error:
            outcome = str(error).endswith(".") or None
        assert outcome is not None


@pytest.mark.slow
@given(st.sampled_from([b"", b"PK\x03\x04", b"reference,site\n"]), st.binary())
def test_any_bytes_give_rows_or_a_refusal(start, rest):
    with suppress(UnreadableError):
        assert PROCEDURES.read(start + rest, Choices()).rows


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("Dr A", "Dr. A", True),
        ("Dr A", "Dr B", False),
        ("Alpha, Beta", "Prof Beta Älpha", True),
        ("B. Alpha", "Beta Alpha", True),
        ("Beta Alpah", "Beta Alpha", True),
        ("G. Alpha", "Beta Alpha", False),
        ("Endoscopist 11", "Endoscopist 12", False),
        ("Physician A", "Physician B", False),
        ("North Hospital", "South Hospital", False),
        ("Saint Marys Hospital", "St Mary's", True),
        ("East", "West", False),
        ("Northside", "North Side", True),
        ("NGH", "North General Hospital", True),
        ("St Marys Hosp", "St. Mary's Hospital", True),
    ],
)
def test_lookalikes(one, other, alike):
    assert lookalikes(one, [one, other]) == [other] * alike

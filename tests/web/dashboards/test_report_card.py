import io
from datetime import date
from urllib.parse import unquote

import pytest
from pypdf import PdfReader
from reportlab.graphics.shapes import Circle
from reportlab.lib.colors import white

from colonoq_web.accounts.models import Site
from colonoq_web.audit.indicators import DISPLAY_ORDER
from colonoq_web.audit.models import Profile
from colonoq_web.dashboards.pdf.drawing import funnel_chart, round_ticks
from colonoq_web.procedures.directory import link_physician
from tests.web import factories

PEERS = [f"Colleague {letter}" for letter in "PQRSTU"]


def read(response):
    assert (response.status_code, response["Content-Type"]) == (200, "application/pdf")
    return PdfReader(io.BytesIO(response.content))


def words_in(response):
    return " ".join(" ".join(page.extract_text() for page in read(response).pages).split())


def card_of(name="Dr A"):
    return f"/physicians/{factories.physician(name).pk}/report.pdf"


def site_card(name="North"):
    return f"/sites/{factories.site(name).pk}/report.pdf"


def add_results(name, with_adenoma, without, **fields):
    fields = {"by": name, "age": 60, "cecum_reached": True, **fields}
    factories.procedures(with_adenoma, polyps=2, adenomas=1, **fields)
    factories.procedures(without, polyps=0, **fields)


def signed_in_as(name):
    user = factories.user("physician", "North")
    link_physician(user, factories.physician(name))
    return factories.signed_in(user)


@pytest.fixture
def unit():
    """Dr A finds an adenoma in 30 of 300, over two months; each colleague, in about half."""
    add_results("Dr A", 10, 140, performed_on=date(2026, 1, 5))
    add_results("Dr A", 20, 130, performed_on=date(2026, 2, 5))
    for more, name in enumerate(PEERS):
        add_results(name, 50 + more, 50 - more)


def test_a_physicians_card_gives_the_answer_the_flags_and_the_caveats(pages, unit):
    response = pages.get(card_of())
    words = words_in(response)
    assert len(read(response).pages) == 2
    for expected in (
        "2026-01-05 to 2026-02-05 · North · Guideline: ACG/ASGE 2024",
        "Dr A's results need attention, over 300 procedures.",
        "ADR is 10.0% (7.1% to 13.9%, 300 procedures), below the target of 35%.",
        "ADR 10.0% 7.1% to 13.9% 300 35% ▼ Below target about 52%",
        "There may be more to find: your ADR is 10.0%, against the target of 35%.",
        "ADR was 10.0% in ",
        "It is not fitted to polyp detection",
        "an audit aid, not a diagnostic device",
    ):
        assert expected in words
    assert "imulated" not in words + response["Content-Disposition"]


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "?from=2026-02-01", "?profile=ESGE+2017&trend=pdr"])
@pytest.mark.parametrize("address_of", [card_of, site_card])
def test_a_card_says_what_its_page_says(pages, unit, address_of, query):
    readers = signed_in_as("Dr A") if address_of is card_of else pages
    page = readers.get(address_of().removesuffix("report.pdf") + query)
    assert f'href="{address_of()}{query.replace("&", "&amp;")}"' in page.text
    words, card = words_in(pages.get(address_of() + query)), page.context["card"]
    assert card.flags
    said = [page.context["answer"]]
    if card.suggestion:
        said += [card.suggestion.sentence, page.context["rolling_sentence"]]
    assert all(each in words for each in [*said, *(flag.sentence for flag in card.flags)])
    for figure in card.row.figures.values():
        if figure.n:
            assert f"{figure.text} {figure.interval_text} {figure.n:,}" in words


def test_a_physicians_card_names_no_peer_whoever_downloads_it(pages, unit):
    for client in (pages, signed_in_as("Dr A")):
        response = client.get(card_of())
        assert "Peers' median" in words_in(response)
        assert "Colleague" not in words_in(response) + str(read(response).metadata)


def test_with_few_peers_only_a_manager_sees_the_comparison_and_on_no_card(pages):
    add_results("Dr A", 30, 270)
    add_results(PEERS[0], 50, 50)
    for client in (pages, signed_in_as("Dr A")):
        words = words_in(client.get(card_of()))
        assert "expected" not in words
        assert "Peers' median" not in words
    assert "times what is expected" in pages.get(card_of().removesuffix("report.pdf")).text


def test_a_sites_card_has_funnels_that_name_the_flagged_alone(pages, unit):
    words = words_in(pages.get(site_card()))
    assert "PPC, found over expected" in words
    assert "Flagged: (1) Dr A." in words
    assert "Colleague" not in words


def test_a_card_holds_only_the_readers_sites(pages):
    add_results("Dr A", 1, 2)
    add_results("Dr A", 40, 0, at="South")
    words = words_in(pages.get(card_of()))
    assert "Dr A is not judged, over 3 procedures." in words
    assert "South" not in words


def test_a_card_is_refused_as_its_page_is(pages, client, unit):
    add_results("Dr Elsewhere", 1, 1, at="South")
    own, uploader = signed_in_as("Dr A"), factories.signed_in(factories.user("uploader", "North"))
    for reader, address, status in (
        (client, card_of(), 302),
        (uploader, card_of(), 403),
        (own, card_of(PEERS[0]), 404),
        (own, site_card(), 403),
        (pages, card_of("Dr Elsewhere"), 404),
        (pages, site_card("South"), 404),
        (pages, card_of() + "?site=South", 404),
        (pages, card_of() + "?from=yesterday", 400),
    ):
        assert reader.get(address).status_code == status, address
        assert reader.get(address.replace("report.pdf", "")).status_code == status, address


@pytest.mark.parametrize("address_of", [card_of, site_card])
def test_an_empty_period_gives_one_page_that_says_so(pages, address_of):
    add_results("Dr A", 1, 1)
    response = pages.get(address_of() + "?to=2020-01-01")
    assert len(read(response).pages) == 1
    assert "Up to 2020-01-01" in words_in(response)
    assert "has no procedures in this period" in words_in(response)


@pytest.mark.slow
def test_one_procedure_is_enough_for_every_trend(pages):
    factories.procedure("G" * 90, polyps=0, withdrawal_min=1, bbps=9, cecum_reached=True)
    for key in DISPLAY_ORDER:
        assert "1 procedure here" in words_in(pages.get(f"{site_card()}?trend={key}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "Łukasz Müller",
        "Ελένη Иванова",
        "李 さくら 김",
        '<b>A</b> &amp; <img src="x"/> </para> "; a/b',
        "W" * 100,
    ],
)
def test_names_are_shown_as_written(name):
    factories.procedures(2, at=name, by=name, polyps=1)
    Profile.objects.filter(is_default=True).update(name=name)
    pages = factories.signed_in(factories.user("manager", name))
    for address in (card_of(name), site_card(name)):
        response = pages.get(address)
        unspaced = words_in(response).replace(" ", "")
        assert f"reportcard{name}".replace(" ", "") in unspaced
        assert f"Guideline:{name}".replace(" ", "") in unspaced
        file_name = unquote(response["Content-Disposition"]).split("colonoq-report-card-")[1]
        assert not set(file_name.rstrip('"')) & set('<>/";&')


def test_a_character_that_no_font_has_is_given_by_its_code(pages):
    Site.objects.filter(name="North").update(name="Unit क")
    assert "Unit [U+0915]" in words_in(pages.get(site_card()))


@pytest.mark.parametrize("values", [[0], [1], [0.999, 1], [0, 1], [0.0003, 812], [0.35, 0.351]])
def test_an_axis_spans_its_values_and_stays_above_zero(values):
    ticks = round_ticks(values)
    assert 0 <= ticks[0] <= min(values) + 1e-9
    assert ticks[0] < ticks[-1] >= max(values) - 1e-9


@pytest.mark.parametrize(("gaps", "hollow"), [(10, 0), (11, 1)])
def test_a_sites_funnel_draws_a_point_hollow_where_over_a_tenth_is_unknown(pages, gaps, hollow):
    for name in PEERS:
        factories.procedures(45, by=name, polyps=2, adenomas=1)
        factories.procedures(45, by=name, polyps=0)
    factories.procedures(gaps, by=PEERS[0], polyps=None)
    site = f"/sites/{Site.objects.get().pk}/"
    funnels = pages.get(site).context["card"].funnels
    assert len(funnels) == 2
    for funnel in funnels:
        shapes = funnel_chart(funnel, {}, 250, 160).contents
        fills = [each.fillColor for each in shapes if isinstance(each, Circle)]
        assert (len(fills), fills.count(white)) == (6, hollow)
    assert words_in(pages.get(f"{site}report.pdf")).count("A hollow point") == hollow

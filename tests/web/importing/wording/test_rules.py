import pytest

from colonoq_web.importing.wording import NOTHING, TOPICS, Indicated, Jar, Rules
from colonoq_web.importing.wording.phrases import plain_words
from colonoq_web.procedures.models import Indication

pytestmark = pytest.mark.one_database

RULES = Rules()


@pytest.mark.parametrize(
    ("place", "diagnosis", "expected"),
    [
        ("Caecum, polyp", "TA", "cecum"),
        ("Ileocecal valve", "TA", "cecum"),
        ("Appendiceal orifice", "TA", "cecum"),
        ("Prox. asc. colon", "TA", "ascending"),
        ("Hepatic flexure", "TA", "hepatic_flexure"),
        ("Mid-transverse", "TA", "transverse"),
        ("SPLENIC FLEXURE POLYP X2", "TA", "splenic_flexure"),
        ("Left colon, descending", "TA", "descending"),
        ("Rectum, 5 cm from anal verge", "TA", "rectum"),
        ("Right colon", "TA", "right"),
        ("Rectosigmoid", "TA", "left"),
        ("", "A. Colon, sigmoid, polypectomy: - Tubular adenoma", "sigmoid"),
        ("Right colon", "Cecum: tubular adenoma", "right"),
        ("Cecum and rectum", "TA", ""),
        ("Ileocolonic anastomosis", "TA", ""),
        ("Polyp at 30 cm", "TA", ""),
        ("Jar 2", "TA", ""),
        ("", "TA", ""),
    ],
)
def test_places_in_the_colon(place, diagnosis, expected):
    assert RULES.jar(place, diagnosis) == Jar(expected, "adenoma", place_in_doubt=False)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("Kestrel", ""),
        ("Duodenum and cecum", ""),
        ("Sigmoid, dudenum", ""),
        ("Anal verge", ""),
        ("Cecum", "Rectum: "),
        ("Cecum", "Duodenum: "),
    ],
)
def test_a_doubtful_place_holds_up_only_what_would_count(place, said):
    for diagnosis in ("tubular adenoma", "SSL", "adenocarcinoma"):
        assert RULES.jar(place, said + diagnosis) == Jar("", "", place_in_doubt=True)
    assert RULES.jar(place, said + "normal mucosa") == Jar("", "other", place_in_doubt=True)


@pytest.mark.parametrize(
    ("diagnosis", "expected"),
    [
        ("Sessile serrated polyp\nAdenoma", ""),
        ("Sessile serrated lesion\r\nadenoma", ""),
        ("Sessile serrated lesion/polyp<br>Adenoma", ""),
        ("Sessile serrated polyp\nTubular adenoma", "adenoma_and_serrated"),
        ("Sessile serrated\nadenoma", "serrated"),
        ("Sessile serrated\npolyp/adenoma", "serrated"),
        ("Sessile serrated adenoma\npolyp", "serrated"),
        ("Sessile serrated polyp (adenoma)", "serrated"),
    ],
)
def test_a_new_line_continues_a_name_only_where_it_has_a_space(diagnosis, expected):
    assert RULES.jar("Cecum", diagnosis).histology == expected


@pytest.mark.parametrize("denial", ["No lesion", "No dysplasia", "Negative for malignancy"])
def test_a_denial_that_runs_into_a_lesion_waits(denial):
    assert RULES.jar("Cecum", f"{denial} tubular adenoma").histology == ""


def test_a_jar_from_outside_is_left_out_whatever_it_holds():
    for diagnosis in ("Tubular adenoma", "", "Kestrel, perhaps"):
        assert RULES.jar("Duodenum, polyp", diagnosis) == Jar("", "outside", place_in_doubt=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        (" - ", True),
        ("PENDING", True),
        ("Awaiting histology", True),
        ("Report to follow.", True),
        ("Results not yet available", True),
        ("Tubular adenoma, levels pending", False),
        ("Not pending", False),
        ("Polyp", False),
    ],
)
def test_says_pending(text, expected):
    assert RULES.says_pending(text) is expected
    assert RULES.jar("Cecum", text).histology == ""


@pytest.mark.parametrize("indication", Indication)
def test_the_indications_own_names(indication):
    for text in (indication.value, str(indication.label), f"{indication.value.upper()}."):
        assert RULES.indication(text) == Indicated(indication.value, ())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("screen", "screening"),
        ("polyp surveillance", "surveillance"),
        ("symptoms", "diagnostic"),
        ("symptomatic", "diagnostic"),
        ("positive-test", "positive_test"),
        ("fit_positive", "positive_test"),
        ("fit.positive", "positive_test"),
        ("FIT,positive", "positive_test"),
        ("positive fobt", "positive_test"),
        ("inflammatory_bowel_disease", "ibd"),
    ],
)
def test_short_spellings_of_indications(text, value):
    assert RULES.indication(text) == Indicated(value, ())


def test_parts_are_given_as_written():
    assert RULES.indication_parts("1. Anaemia 2) No weight loss,Kestrel.  FIT, positive") == [
        ("Anaemia", "diagnostic"),
        ("No weight loss", ""),
        ("Kestrel", None),
        ("FIT, positive", "positive_test"),
    ]
    assert RULES.indication_parts(" ; ") == []
    assert RULES.indication("") == Indicated(None, ())


def test_a_part_is_unread_only_if_it_could_change_the_answer():
    assert RULES.indication("Anaemia, colitis").unread == ("colitis",)
    assert RULES.indication("Lynch syndrome, colitis") == Indicated("genetic", ())
    assert RULES.indication("Screening, gene carrier").unread == ("gene carrier",)
    assert RULES.indication("Lynch syndrome, Kestrel").unread == ("Kestrel",)
    assert RULES.indication("Emergency, Kestrel") == Indicated("emergency", ())


@pytest.mark.parametrize(
    "text",
    [
        "Pathway Kestrel",
        "3",
        "FIT",
        "Polyps",
        "No pain, bleeding",
        "EMR, 2 years ago",
        "IBD, ?",
        "%",
    ],
)
def test_mapping_the_unread_parts_settles_a_cell(text):
    cell = f"Screening; {text}"
    unread = RULES.indication(cell).unread
    taught = Rules({"indication": dict.fromkeys(unread, "genetic")})
    assert taught.indication(cell).unread == ()
    assert bool(unread) == (text != "%")


def test_added_phrases_win_and_can_be_negated():
    rules = Rules(
        {
            "diagnosis": {"Kestrel polyp": "adenoma", "serrated adenoma": "other", "Osprey": ""},
            "place": {"Zone Q": "sigmoid", "Attic": "outside"},
            "indication": {"Haematochezia": "emergency", "Kestrel": NOTHING},
            "extent": {"All the way round": "reached", "ICV": "not_reached"},
        }
    )
    assert rules.jar("zone q, polyp", "Two KESTREL POLYPS.") == Jar("sigmoid", "adenoma", False)
    assert rules.jar("", "Normal mucosa. No kestrel polyp.").histology == "other"
    assert rules.jar("", "Serrated adenoma, 4 mm").histology == "other"
    assert rules.jar("", "Sessile serrated adenoma").histology == "serrated"
    assert rules.jar("", "Tubular adenoma, Osprey").histology == "adenoma"
    assert rules.jar("", "Attic: tubular adenoma").histology == "outside"
    assert rules.indication("Pain and hematochezia") == Indicated("emergency", ())
    assert rules.indication("Kestrel screening") == Indicated("screening", ())
    assert (rules.extent("all the way round."), rules.extent("ICV")) == (True, False)
    assert RULES.jar("", "Kestrel polyp").histology == ""


def test_a_whole_wording_can_be_classified():
    text = "Serrated polyp, favour SSL; see comment."
    rules = Rules({"diagnosis": {text: "serrated"}})
    assert rules.jar("Cecum", text.upper().replace(";", ",")).histology == "serrated"
    assert rules.jar("Duodenum", text).histology == "outside"


def test_an_answer_about_a_common_word_does_not_spread_to_longer_texts():
    rules = Rules(
        {
            "diagnosis": {"Polyp": "adenoma", "No": NOTHING},
            "indication": {"Polyps": "surveillance", "2": "emergency", "FIT": "positive_test"},
            "extent": {"Anastomosis": "reached"},
        }
    )
    assert rules.jar("", "polyp.").histology == "adenoma"
    assert rules.jar("", "Polyp: hyperplastic. No adenoma.").histology == "other"
    assert rules.indication("Polyps; screening").value == "surveillance"
    assert rules.indication("Family history of polyps in 2 sisters").value == "screening"
    assert rules.indication("FIT negative").value is None
    assert (rules.extent("Anastomosis"), rules.extent("Rectal anastomosis")) == (True, None)


def test_an_unknown_meaning_is_refused():
    with pytest.raises(ValueError, match="not a meaning"):
        Rules({"place": {"Attic": "adenoma"}})


@pytest.mark.parametrize("name", TOPICS)
def test_no_shipped_phrase_is_in_two_lists(name):
    roles = {}
    for role, phrases in TOPICS[name].roles.items():
        for phrase in phrases if role != "misspelt" else ():
            words = tuple(plain_words(phrase))
            assert words
            assert roles.setdefault(words, role) == role, phrase


def test_every_shipped_phrase_is_read_as_its_list_says():
    for meaning, phrases in TOPICS["diagnosis"].phrases.items():
        for phrase in phrases:
            expected = "" if meaning in ("pending", NOTHING) else meaning
            assert RULES.jar("", phrase).histology == expected, phrase
    for meaning, phrases in TOPICS["place"].phrases.items():
        for phrase in phrases:
            place = "" if meaning in ("colon", "outside", NOTHING) else meaning
            histology = "outside" if meaning == "outside" else "adenoma"
            assert RULES.jar(phrase, "TA") == Jar(place, histology, False), phrase
    for meaning, phrases in TOPICS["indication"].phrases.items():
        for phrase in phrases if meaning != NOTHING else ():
            assert RULES.indication(phrase) == Indicated(meaning, ()), phrase
    for meaning, phrases in TOPICS["extent"].phrases.items():
        for phrase in phrases:
            expected = {"reached": True, "not_reached": False}.get(meaning)
            assert RULES.extent(phrase) is expected, phrase

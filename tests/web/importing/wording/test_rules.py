import pytest

from colonoq_web.importing.wording import Indicated, Jar, Rules

pytestmark = pytest.mark.one_database

RULES = Rules()


def test_a_jar_has_a_place_and_a_histology():
    assert RULES.jar("Caecum, polyp", "Tubular adenoma. Negative for HGD.") == Jar(
        "cecum", "adenoma", False
    )
    assert RULES.jar("Duodenum, polyp", "Tubular adenoma") == Jar("", "outside", False)
    assert RULES.jar("Zone Q7 thing", "Tubular adenoma") == Jar("", "", True)


def test_an_unread_part_is_mapped_once():
    text = "Positive FIT, Pathway Kestrel"
    assert RULES.indication(text).unread == ("Pathway Kestrel",)
    taught = Rules({"indication": {"pathway kestrel": "genetic"}})
    assert taught.indication(text) == Indicated("genetic", ())

"""What release 0.1.0 stored of the audit: its guideline profiles, and a sign-off."""

import json
import re
from importlib import import_module
from pathlib import Path

from django.apps import apps

from colonoq_web.audit.models import FrozenAudit, Profile, Target

UK = "UK (BSG/JAG) 2016"


def as_released():
    Profile.objects.all().delete()
    import_module("colonoq_web.audit.migrations.0002_guideline_profiles").add_profiles(apps, None)


def upgrade():
    import_module("colonoq_web.audit.migrations.0004_positive_test_target").add_targets(apps, None)
    added = Target.objects.filter(kind="adr_positive_test")
    return list(added.values_list("profile__name", "minimum", "target", "checked"))


def test_the_shipped_profiles_gain_the_positive_test_cohort():
    as_released()
    assert upgrade() == [("ACG/ASGE 2024", None, 50, False), (UK, 35, 40, False)]
    assert Profile.objects.get(name=UK).excluded_indications == ["positive_test"]


def test_an_admins_edits_and_own_profiles_stay_as_they_are():
    as_released()
    uk = Profile.objects.filter(name=UK)
    Profile.objects.create(name="Local", source=uk.get().source)
    uk.update(name="Ours", excluded_indications=["emergency"], is_default=True)
    Profile.objects.filter(name="ACG/ASGE 2024").update(source="Checked", is_default=False)
    Target.objects.filter(kind="adr").update(target=44)
    Target.objects.filter(kind="serrated_rate").delete()
    before = list(Profile.objects.values()), list(Target.objects.values())
    assert [name for name, *_ in upgrade()] == ["ACG/ASGE 2024", "Ours"]
    earlier_kinds = Target.objects.exclude(kind="adr_positive_test")
    assert (list(Profile.objects.values()), list(earlier_kinds.values())) == before


def test_a_sign_off_of_version_1_says_what_it_said(pages):
    """The file holds a simulated audit, and what that release showed of it."""
    then = json.loads(Path(__file__).with_name("signed_off_in_0.1.0.json").read_text())
    period = {"first_day": "2026-01-01", "last_day": "2026-06-30"}
    url = FrozenAudit.objects.create(content=then["content"], **period).get_absolute_url()
    page = pages.get(url).text
    table = re.search(r'(?s)id="table-sites">(.*?)</table>', page)[1]
    assert " ".join(re.sub("<[^>]+>", " ", table).split()) == then["sites_text"]
    assert then["answer"] in page
    assert "below the target of 10 minutes (minimum 6 minutes)" in page
    assert pages.get(f"{url}?table=sites&format=csv").text == then["sites_csv"]

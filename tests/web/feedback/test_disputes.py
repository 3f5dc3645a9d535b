import threading
from html import unescape

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from django.urls import reverse

from colonoq_web.accounts.models import AccessEntry, User
from colonoq_web.analysis import edits
from colonoq_web.cli.simulation.disputes import add_disputes
from colonoq_web.feedback import disputes
from colonoq_web.feedback.models import Dispute
from colonoq_web.procedures.directory import link_physician, merge_physicians
from colonoq_web.procedures.models import LocalMeasure
from tests.web import factories
from tests.web.importing.tables import imported, table


def user_of(name):
    user = factories.user("physician", "North")
    link_physician(user, factories.physician(name))
    return user


@pytest.fixture
def physician():
    return user_of("Dr A")


@pytest.fixture
def colleague():
    return user_of("Dr Colleague")


@pytest.fixture
def phone(physician):
    return factories.signed_in(physician)


@pytest.fixture
def procedure():
    return factories.procedure(reference="REF-1", indication="screening", polyps=1, adenomas=1)


@pytest.fixture
def dispute(physician, procedure):
    return disputes.raise_dispute(
        user=physician, procedure=procedure, about="indication", proposed="emergency", note="Bled."
    )


def send(phone, procedure, about, **fields):
    address = f"{reverse('new-dispute', args=[procedure.pk])}?about={about}"
    return phone.post(address, {"note": "", **fields}, follow=True)


def decide(pages, dispute, decision, **fields):
    """As a manager does, from the page."""
    seen = pages.get(dispute.get_absolute_url()).context["recorded"]
    fields = {"decision": decision, "seen": seen, "reason": "I checked.", **fields}
    return pages.post(dispute.get_absolute_url(), fields, follow=True)


def test_a_dispute_waits_and_moves_figures_only_once_it_is_accepted(phone, pages, api, procedure):
    def in_adr():
        [row] = api.get("/api/v1/physicians/").json()["results"]
        return row["adr"]["n"]

    assert "Sent to your site" in send(phone, procedure, "indication", proposed="emergency").text
    waiting = pages.get(reverse("waiting")).text
    assert "1 dispute is waiting" in waiting
    assert "Dr A: Indication should be “Emergency”" in waiting
    assert in_adr() == 1

    decide(pages, Dispute.objects.get(), "accept", right="emergency")
    assert in_adr() == 0
    assert "Nothing is waiting" in pages.get(reverse("waiting")).text
    outcome = phone.get(Dispute.objects.get().get_absolute_url()).text
    assert "It was corrected to “Emergency”" in outcome
    assert "I checked." in outcome


def test_a_later_import_does_not_undo_an_accepted_dispute(manager, pages, dispute, procedure):
    decide(pages, dispute, "accept", right="emergency")
    row = {"reference": "REF-1", "performed_on": "2026-03-02", "indication": "screening"}
    imported(manager, table(row | {"age": 61}, basic=True))
    procedure.refresh_from_db()
    assert (procedure.indication, procedure.age) == ("emergency", 61)


def test_after_not_mine_each_physician_sees_nothing_of_the_other(
    phone, pages, procedure, colleague
):
    send(phone, procedure, "physician", note="I was on leave.")
    dispute = Dispute.objects.get()
    assert "Choose the physician" in decide(pages, dispute, "accept").text
    decide(pages, dispute, "accept", right=colleague.physician.pk, reason="The rota agrees.")

    assert phone.get(procedure.get_absolute_url()).status_code == 404
    for address in (dispute.get_absolute_url(), reverse("disputes")):
        shown = phone.get(address).text
        assert "The rota agrees." in shown
        assert "Dr Colleague" not in shown
        assert f'"{procedure.get_absolute_url()}"' not in shown
    theirs = factories.signed_in(colleague)
    assert theirs.get(dispute.get_absolute_url()).status_code == 404
    for address in (procedure.get_absolute_url(), reverse("disputes")):
        assert "on leave" not in (shown := theirs.get(address).text)
        assert "Dr A" not in shown


def test_a_value_of_what_has_become_a_colleagues_procedure_is_not_shown(
    phone, pages, manager, dispute, procedure, colleague
):
    moved = {"physician": colleague.physician, "indication": "genetic"}
    edits.update_procedure(user=manager, procedure=procedure, fields=moved)
    assert "Genetic" not in phone.get(dispute.get_absolute_url()).text
    decide(pages, dispute, "accept", right="therapeutic")
    shown = phone.get(dispute.get_absolute_url()).text
    assert "Accepted" in shown
    assert "Therapeutic" not in shown


@pytest.mark.parametrize(
    ("about", "typed", "stored"),
    [("cecum_reached", "False", False), ("adenomas", "0", 0), ("bbps", "7.5", 7.5)],
)
def test_other_values_are_corrected(phone, pages, procedure, about, typed, stored):
    send(phone, procedure, about, proposed=typed)
    form = pages.get(Dispute.objects.get().get_absolute_url()).context["form"]
    assert f'value="{typed}"' + " selected" * (about == "cecum_reached") in str(form["right"])
    decide(pages, Dispute.objects.get(), "accept", right=typed)
    procedure.refresh_from_db()
    assert getattr(procedure, about) == stored


def test_a_local_measure_is_corrected_and_the_others_stay(phone, pages):
    for key in ("photo", "interval"):
        LocalMeasure.objects.create(name=key.title(), key=key, target=90)
    procedure = factories.procedure(measures={"photo": False, "interval": True})
    send(phone, procedure, "measures.photo", proposed="True")
    decide(pages, Dispute.objects.get(), "accept", right="True")
    procedure.refresh_from_db()
    assert procedure.measures == {"photo": True, "interval": True}


def test_a_dispute_outlasts_its_local_measure(phone, pages, procedure):
    measure = LocalMeasure.objects.create(name="Photo", key="photo", target=90)
    send(phone, procedure, "measures.photo", proposed="True")
    measure.delete()
    assert "Photo should be “Yes”" in decide(pages, Dispute.objects.get(), "decline").text


@pytest.mark.parametrize(
    ("about", "fields", "error"),
    [
        ("indication", {"proposed": "screening"}, "Give another value"),
        ("indication", {"proposed": "fun"}, "valid choice"),
        ("polyps", {"proposed": "-1"}, "greater than or equal to 0"),
        ("bbps", {"proposed": "nan"}, "Enter a number"),
        ("bbps", {"proposed": "10"}, "less than or equal to 9"),
    ],
)
def test_a_bad_dispute_is_refused_with_its_note_kept(phone, procedure, about, fields, error):
    shown = send(phone, procedure, about, note="My <b>note</b>", **fields).text
    assert error in shown
    assert "My &lt;b&gt;note" in shown
    assert not Dispute.objects.exists()


def test_only_the_listed_values_can_be_disputed(phone, procedure):
    assert "What is wrong?" in send(phone, procedure, "site", proposed="2").text
    assert "required" in send(phone, procedure, "other", note=" ").text
    assert not Dispute.objects.exists()


def test_one_subject_is_open_once_and_can_be_raised_again_after_withdrawing(
    phone, pages, procedure, dispute
):
    assert "already disputed" in send(phone, procedure, "indication", proposed="ibd").text
    phone.post(reverse("withdraw-dispute", args=[dispute.pk]))
    late = decide(pages, dispute, "accept", right="emergency", reason="Typed too late").text
    assert "already been withdrawn" in late
    assert "Typed too late" in late
    send(phone, procedure, "indication", proposed="ibd")
    assert [*Dispute.objects.order_by("pk").values_list("state", flat=True)] == [
        "withdrawn",
        "open",
    ]


def test_declining_needs_a_reason_and_changes_nothing(phone, pages, dispute, procedure):
    assert "required" in decide(pages, dispute, "decline", reason=" ").text
    decide(pages, dispute, "decline", right="emergency", reason="It was <i>planned</i>.")
    procedure.refresh_from_db()
    assert procedure.indication == "screening"
    assert "It was &lt;i&gt;planned" in phone.get(reverse("disputes")).text
    late = phone.post(reverse("withdraw-dispute", args=[dispute.pk]), follow=True)
    assert "already been declined" in late.text


def test_a_value_that_changed_meanwhile_is_shown_before_it_is_overwritten(
    pages, manager, dispute, procedure
):
    edits.update_procedure(user=manager, procedure=procedure, fields={"indication": "ibd"})
    answer = decide(pages, dispute, "accept", right="emergency", seen="Screening")
    assert "has changed to Inflammatory bowel disease" in answer.text
    assert Dispute.objects.get().is_open
    decide(pages, dispute, "accept", right="emergency", seen=answer.context["recorded"])
    assert Dispute.objects.get().state == "accepted"


def test_a_correction_that_the_procedure_refuses_leaves_the_dispute_open(phone, pages, procedure):
    send(phone, procedure, "adenomas", proposed="4")
    answer = decide(pages, Dispute.objects.get(), "accept", right="4")
    assert "more than the 1 polyps" in answer.text
    assert Dispute.objects.get().is_open


def test_the_way_to_a_dispute_and_back_keeps_the_period(phone, procedure):
    shown = phone.get(f"{procedure.get_absolute_url()}?from=2026-01-01").text
    address = f"{reverse('new-dispute', args=[procedure.pk])}?from=2026-01-01&about=physician"
    assert f'href="{address}"' in unescape(shown)
    sent = phone.post(address, {"note": ""}, follow=True)
    assert f'href="{procedure.get_absolute_url()}?from=2026-01-01"' in sent.text


def test_who_may_see_and_decide(phone, physician, dispute):
    address = dispute.get_absolute_url()
    assert phone.post(address, {"decision": "accept", "reason": "Mine"}).status_code == 403
    assert factories.signed_in(factories.user("manager", "South")).get(address).status_code == 404
    assert factories.signed_in(factories.user("uploader", "North")).get(address).status_code == 403
    User.objects.filter(pk=physician.pk).update(role="manager")
    physician.refresh_from_db()
    assert "because you raised it" in phone.get(address).text
    with pytest.raises(PermissionDenied):
        disputes.decline(user=physician, dispute=dispute, reason="Mine")


def test_the_access_log_names_the_procedure_and_holds_no_text(phone, pages, procedure):
    send(phone, procedure, "other", note="Secret note")
    decide(pages, Dispute.objects.get(), "accept", reason="Secret reason")
    changes = AccessEntry.objects.filter(action="changed").order_by("pk")
    assert [(each.route, each.procedure_id) for each in changes] == [
        ("new-dispute", procedure.pk),
        ("dispute", procedure.pk),
    ]
    assert "Secret" not in str([*AccessEntry.objects.values()])


def test_disputes_follow_a_merged_physician(admin, phone, physician, dispute):
    kept = factories.physician("Dr Anna A")
    merge_physicians(user=admin, merged=dispute.physician, kept=kept, agreed_user_id=physician.pk)
    assert Dispute.objects.get().physician == kept
    assert phone.get(dispute.get_absolute_url()).status_code == 200


def test_disputes_go_with_their_procedure(manager, dispute, procedure):
    edits.delete_procedure(user=manager, procedure=procedure)
    assert not Dispute.objects.exists()


def test_the_demo_has_open_and_decided_disputes(manager, physician):
    factories.procedures(4, indication="screening")
    add_disputes(physician, manager)
    states = sorted(Dispute.objects.values_list("state", flat=True))
    assert states == ["accepted", "declined", "open", "open"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_profiles_put_back")
def test_of_two_managers_who_decide_at_once_one_succeeds(dispute, procedure):
    together, outcomes = threading.Barrier(2), {}

    def accept(user, right):
        together.wait()
        try:
            disputes.accept(
                user=user, dispute=own[right], reason=right, seen="Screening", right=right
            )
            outcomes[right] = "done"
        except ValidationError as error:
            outcomes[right] = error.message
        finally:
            connection.close()

    own = {right: Dispute.objects.get() for right in ("emergency", "ibd")}
    managers = [(factories.user("manager", "North"), right) for right in own]
    threads = [threading.Thread(target=accept, args=each) for each in managers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    procedure.refresh_from_db()
    assert sorted(outcomes.values()) == ["This dispute has already been accepted.", "done"]
    assert outcomes[procedure.indication] == "done"
    assert Dispute.objects.get().reason == procedure.indication

"""A few disputes by the demo's physician: two that wait, and two that have been decided."""

from colonoq_web.accounts.models import User
from colonoq_web.feedback import disputes
from colonoq_web.feedback.disputed_values import NOT_MINE
from colonoq_web.feedback.models import Dispute
from colonoq_web.procedures.models import Indication, Procedure


def add_disputes(physician: User, manager: User) -> None:
    """Screening and surveillance count alike, so the planted results stay as they are."""
    own = Procedure.objects.visible_to(physician).filter(indication=Indication.SCREENING)
    first, second, third, fourth = own.order_by("-performed_on", "pk")[:4]

    def raised(procedure: Procedure, about: str, note: str, proposed: object = None) -> Dispute:
        return disputes.raise_dispute(
            user=physician,
            procedure=procedure,
            about=about,
            proposed=proposed,
            note=f"Simulated dispute: {note}",
        )

    follow_up = "this was a follow-up of an earlier adenoma."
    disputes.accept(
        user=manager,
        dispute=raised(fourth, "indication", follow_up, Indication.SURVEILLANCE.value),
        reason="Simulated decision: the referral letter agrees.",
        seen=str(Indication.SCREENING.label),
        right=Indication.SURVEILLANCE.value,
    )
    disputes.decline(
        user=manager,
        dispute=raised(third, NOT_MINE, "I believe that I swapped this list."),
        reason="Simulated decision: the swap was the week after, and you signed this report.",
    )
    raised(second, NOT_MINE, "I was called away, and a colleague took over this procedure.")
    raised(first, "indication", "referred after a positive FIT.", Indication.POSITIVE_TEST.value)

"""The list of follow-ups, and the page of one."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db.models import Count, F, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from colonoq_web.accounts.models import User
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.models import FollowUpNote, FrozenAudit, Outcome, SignedFlag
from colonoq_web.audit.periods import during, presets
from colonoq_web.audit.selection import Selection, iso_date_field
from colonoq_web.audit.signoffs.follow_ups import (
    ownerless,
    possible_owners,
    record_follow_up,
)
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.filters import (
    FilteredRequest,
    filtered,
    filters_in,
    link,
    with_physician_filter,
)
from colonoq_web.dashboards.common.tables import (
    Table,
    render_with_tables,
    simple_table,
    wanted_format,
)
from colonoq_web.procedures.models import Physician

_PAGE_SIZE = 10
_USUAL_TERM = timedelta(days=30)


@page(Right.COMPARE)
@filtered
def follow_ups(request: FilteredRequest) -> HttpResponse:
    selection = with_physician_filter(request)
    flags = SignedFlag.objects.visible_to(request.user).at(selection.site)
    if selection.physician:
        flags = flags.filter(physician=selection.physician)
    late = Q(outcome="", due_on__lt=timezone.localdate())
    states = {
        "overdue": ("Overdue", late),
        "open": ("Open", Q(begun=True, outcome="") & ~late),
        "none": ("No follow-up yet", Q(begun=False)),
        "done": ("Done", ~Q(outcome="")),
    }
    counts = flags.aggregate(**{key: Count("pk", filter=each) for key, (_, each) in states.items()})
    chosen = request.GET.get("state")
    if chosen in states:
        flags = flags.filter(states[chosen][1])
    by_urgency = flags.with_subjects().prefetch_related("notes")
    by_urgency = by_urgency.annotate(done=~Q(outcome="")).order_by(
        "done", "-begun", F("due_on").asc(nulls_last=True), "-audit__last_day", "pk"
    )
    shown = Paginator(by_urgency, _PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "physician": selection.physician,
        "counts": counts,
        "states": [(key, label, counts[key]) for key, (label, _) in states.items()],
        "chosen": chosen if chosen in states else None,
        "page": shown,
        "ownerless": ownerless(shown),
        "sign_off_url": link(_with_a_period(selection), "audits"),
    }
    tables = [_list_table(list(by_urgency))] if wanted_format(request) else []
    return render_with_tables(request, "audit/follow_ups.html", context, tables)


def _with_a_period(selection: Selection) -> Selection:
    """A flag that was seen over all time may not show in the few procedures of a quarter."""
    if selection.first_day or selection.last_day:
        return selection
    return during(selection, presets()["Last 12 months"])


def _list_table(flags: Sequence[SignedFlag]) -> Table:
    labels = ("Physician", "Audit", "Flag", "Owner", "Due", "Days overdue", "Outcome", "Notes")
    rows = [
        [
            each.physician_name,
            each.audit.title,
            each.sentence,
            each.owner and each.owner.username,
            each.due_on,
            each.days_overdue or None,
            each.get_outcome_display() or None,
            "\n".join(note.note for note in each.notes.all() if note.note) or None,
        ]
        for each in flags
    ]
    return simple_table("follow-ups", "Follow-ups", labels, rows)


class _FollowUpForm(forms.Form):
    note = forms.CharField(
        label="What was agreed, or what has happened",
        required=False,
        max_length=5000,
        widget=forms.Textarea({"rows": 4}),
        help_text="It stays on record, and goes to the committee. Name no patient.",
    )
    owner = forms.ModelChoiceField(
        User.objects.none(),
        required=False,
        empty_label="Choose…",
        help_text="An admin, or a manager of all the audit's sites.",
    )
    due_on = iso_date_field("Due")
    outcome = forms.ChoiceField(
        choices=[("", "None yet: it is open"), *Outcome.choices],
        required=False,
        help_text="An outcome closes the follow-up.",
    )
    notes_seen = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, request: SignedInRequest, flag: SignedFlag, notes: int) -> None:
        initial = {
            "owner": flag.owner if flag.begun else request.user,
            "due_on": flag.due_on if flag.begun else timezone.localdate() + _USUAL_TERM,
            "outcome": flag.outcome,
            "notes_seen": notes,
        }
        super().__init__(request.POST if request.method == "POST" else None, initial=initial)
        self.fields["owner"].queryset = possible_owners(flag.audit_id)  # type: ignore[attr-defined]


@page(Right.COMPARE, "GET", "POST")
def follow_up(request: SignedInRequest, audit_id: int, flag: int) -> HttpResponse:
    if request.method == "POST":
        request.user.require(Right.MANAGE)
    audit = get_object_or_404(
        FrozenAudit.objects.visible_to(request.user).defer("content"), pk=audit_id
    )
    if not (signed := audit.flags.with_subjects().filter(number=flag).first()):
        messages.error(request, "This audit has no such flag.")
        return redirect(audit)
    notes = list(signed.notes.all())
    form = _FollowUpForm(request, signed, len(notes))
    if form.is_valid():
        given = {name: value for name, value in form.cleaned_data.items() if name in request.POST}
        try:
            record_follow_up(user=request.user, flag=signed, **given)
        except ValidationError as error:
            form.add_error(None, error)
            form.data = {**request.POST.dict(), "notes_seen": len(notes)}
        else:
            messages.success(request, "The follow-up has been recorded.")
            return redirect(signed.get_absolute_url() + filters_in(request))
    others = audit.flags.with_subjects().filter(begun=False).exclude(pk=signed.pk)
    alike = SignedFlag.objects.visible_to(request.user).with_subjects().exclude(pk=signed.pk)
    alike = alike.filter(physician=signed.physician, indicator=signed.indicator)
    context = {
        "flag": signed,
        "still_open": alike.filter(begun=True, outcome="") if signed.physician else [],
        "form": form,
        "record": list(record_of(notes)),
        "ownerless": ownerless([signed]),
        "since_url": _since_url(request, signed),
        "next_flag": others.filter(number__gt=flag).first() or others.first(),
    }
    return render(request, "audit/follow_up.html", context)


def _since_url(request: SignedInRequest, flag: SignedFlag) -> str:
    if not Physician.objects.visible_to(request.user).filter(signed_flags=flag).exists():
        return ""
    site, *others = flag.audit.sites.all() or [None]
    since = Selection(
        request.user, flag.audit.last_day + timedelta(days=1), site=None if others else site
    )
    return link(since, "physician", flag.physician_id)


def record_of(notes: Sequence[FollowUpNote]) -> Iterator[tuple[FollowUpNote, str]]:
    """Each note, with what it changed."""
    for before, note in zip([FollowUpNote(), *notes], notes, strict=False):
        changes = []
        if note.owner_name != before.owner_name:
            changes.append(f"Owner: {note.owner_name or 'nobody'}.")
        if note.due_on != before.due_on:
            changes.append(f"Due{' date moved to' if before.due_on else ':'} {note.due_on}.")
        if note.outcome != before.outcome:
            outcome = note.get_outcome_display()
            changes.append(f"Outcome: {outcome}." if outcome else "Opened again.")
        yield note, " ".join(changes)

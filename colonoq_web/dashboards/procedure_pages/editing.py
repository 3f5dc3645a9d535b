"""Entering, editing and deleting a procedure, and correcting the crop of a video."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis import edits
from colonoq_web.analysis.models import Extraction
from colonoq_web.analysis.scoring.review import format_clock, parse_clock
from colonoq_web.analysis.videos.reanalysis import set_crop
from colonoq_web.audit.selection import iso_date_field
from colonoq_web.dashboards.common.access import (
    SignedInRequest,
    page,
    procedure_or_404,
    video_or_404,
)
from colonoq_web.importing.cells.values import names_no_one
from colonoq_web.procedures.directory import with_names_looked_up
from colonoq_web.procedures.findings import LESION_COUNTS
from colonoq_web.procedures.models import CountsFrom, LocalMeasure, Physician, Procedure
from colonoq_web.procedures.models.procedure import SEGMENTS, TIMES
from colonoq_web.procedures.values import as_fields

_FIRST_FIELDS = ["site", "physician", "performed_on", "reference", "polyps", "withdrawal_start_s"]
_MORE_FIELDS = [
    "room",
    *TIMES,
    "trainee",
    "adenomas",
    "serrated_lesions",
    "age",
    "sex",
    "indication",
    "cecum_reached",
    "withdrawal_min",
    "bbps",
    *SEGMENTS,
]
_HELP = {
    "reference": "Your own number for this examination. Never a patient's name or record number.",
    "room": "With the start, it lets a recording find this procedure.",
    "trainee": "The procedure counts for the physician.",
    "polyps": "Leave empty if you do not know. Empty is not 0.",
    "adenomas": "Leave empty until the pathology is back.",
    "bbps": "0 to 9. Left empty, it is the sum of the segments. A new total that does not fit "
    "them erases them.",
    **dict.fromkeys(SEGMENTS, "0 to 3."),
}
_HELP_FOR_COUNTS: dict[str, str] = {
    CountsFrom.FINDINGS: "This follows from the findings. Correct those on the procedure's page.",
    CountsFrom.NO_JAR: "0, as the laboratory has no jar. A count that you enter replaces that.",
}
# An end that is earlier by the clock is on the next day, unless that would take longer than this.
_LONGEST_OVER_MIDNIGHT = timedelta(hours=6)


class _ClockField(forms.Field):
    def prepare_value(self, value: Any) -> Any:
        return format_clock(value) if isinstance(value, float) else value

    def to_python(self, value: Any) -> float | None:
        if not (text := str(value or "").strip()):
            return None
        if ":" not in text and ("." in text or "," in text):
            raise ValidationError(f"{text} could be minutes or seconds. Write it like 6:30.")
        try:
            return parse_clock(text)
        except ValueError as error:
            raise ValidationError(str(error)) from error


class _ProcedureForm(forms.Form):
    """The writes in analysis.edits check the rest, for this form and the API alike."""

    def __init__(self, user: User, data: Any, procedure: Procedure | None = None) -> None:
        super().__init__(data)
        self._user, self._procedure = user, procedure
        self.site_names = [site.name for site in Site.objects.visible_to(user)]
        self.physician_names = [each.name for each in Physician.objects.visible_to(user)]
        self.fields = forms.fields_for_model(
            Procedure, _FIRST_FIELDS + _MORE_FIELDS, help_texts=_HELP
        )
        self.fields["site"] = self._name_field("site", self.site_names, Right.ADMINISTER)
        self.fields["physician"] = self._name_field("physician", self.physician_names, Right.MANAGE)
        self.fields["performed_on"] = iso_date_field("Date", required=True)
        self.fields["withdrawal_start_s"] = _ClockField(
            label="Withdrawal start",
            required=False,
            help_text="Minutes:seconds into the recording, such as 6:30. A plain number is "
            "seconds; 0 means that the whole recording is the withdrawal. You can mark it later.",
        )
        for name, label in zip(TIMES, ("Start time", "End time"), strict=True):
            widget = forms.TimeInput({"type": "time"}, format="%H:%M")
            self.fields[name] = forms.TimeField(label=label, required=False, widget=widget)
        self._measures = list(LocalMeasure.objects.all())
        for measure in self._measures:
            self.fields[measure.key] = forms.NullBooleanField(label=measure.name, required=False)
        if procedure is None:
            only_site = self.site_names[0] if len(self.site_names) == 1 else None
            self.initial = {"performed_on": timezone.localdate(), "site": only_site}
        else:
            self._start_from(procedure)

    def _start_from(self, procedure: Procedure) -> None:
        self.initial = {name: getattr(procedure, name) for name in _FIRST_FIELDS + _MORE_FIELDS}
        self.initial |= procedure.measures
        self.initial |= {"site": procedure.site.name, "physician": procedure.physician.name}
        for name in filter(self.initial.get, TIMES):
            # As the field shows it, or every save would count as a change of the seconds.
            clock = timezone.localtime(self.initial[name]).time()
            self.initial[name] = clock.replace(second=0, microsecond=0)
        for field in self.fields.values():
            field.show_hidden_initial = True  # to tell what this user changed
        for name in LESION_COUNTS if procedure.counts_from else ():
            self.fields[name].help_text = _HELP_FOR_COUNTS[procedure.counts_from]
            # A count that was typed before the jars came is refused, not dropped.
            follows = procedure.counts_from == CountsFrom.FINDINGS
            self.fields[name].disabled = follows and name not in self.data

    def clean_trainee(self) -> str:
        name: str = self.cleaned_data["trainee"]
        return "" if names_no_one(name) else name

    def _name_field(self, kind: str, names: list[str], to_create: Right) -> forms.Field:
        if to_create not in self._user.rights:
            return forms.ChoiceField(choices=[("", "Choose"), *((name, name) for name in names)])
        return forms.CharField(
            max_length=100,
            widget=forms.TextInput({"list": f"{kind}-names", "autocomplete": "off"}),
            help_text=f"Choose one, or type the name of a new {kind}.",
        )

    def first_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _FIRST_FIELDS]

    def more_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in (*_MORE_FIELDS, *(each.key for each in self._measures))]

    def values_of(self, names: list[str]) -> dict[str, Any]:
        """This creates a new site or physician, so call it in the transaction that saves."""
        values = {name: self.cleaned_data[name] for name in names}
        if "bbps" in values and values["bbps"] is None:  # It then follows from the segments.
            values |= {name: self.cleaned_data[name] for name in SEGMENTS}
        times = self._times()  # Those that the form shows go with a new date.
        values |= {name: times[name] for name in TIMES if {name, "performed_on"} & set(names)}
        return with_names_looked_up(as_fields(values), user=self._user, procedure=self._procedure)

    def _times(self) -> dict[str, datetime | None]:
        day, clocks = self.cleaned_data["performed_on"], map(self.cleaned_data.get, TIMES)
        zone = timezone.get_current_timezone()
        start, end = (clock and datetime.combine(day, clock, zone) for clock in clocks)
        if start and end and end + timedelta(days=1) - start <= _LONGEST_OVER_MIDNIGHT:
            end += timedelta(days=1)
        return {
            "started_at": start and start.astimezone(UTC),
            "ended_at": end and end.astimezone(UTC),
        }


@page(Right.RECORD, "GET", "POST")
def new_procedure(request: SignedInRequest) -> HttpResponse:
    form = _ProcedureForm(request.user, request.POST or None)
    if form.is_valid():
        try:
            with transaction.atomic():
                fields = form.values_of(list(form.fields))
                procedure = edits.create_procedure(user=request.user, fields=fields)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            # The page's script stays where it is, because it holds the chosen files.
            if request.get_preferred_type(["text/html", "application/json"]) == "application/json":
                answer = {"id": procedure.pk, "url": procedure.get_absolute_url()}
                return JsonResponse(answer, status=201)
            return redirect(procedure)
    return render(request, "procedures/new.html", {"form": form})


@page(Right.RECORD, "GET", "POST")
def edit_procedure(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    procedure = procedure_or_404(request, procedure_id)
    context = {"procedure": procedure, "title": f"Edit {procedure.reference}"}
    form = _ProcedureForm(request.user, request.POST or None, procedure)
    if form.is_valid():
        try:
            with transaction.atomic():
                fields = form.values_of(form.changed_data)
                corrected = edits.edit_by_hand(
                    user=request.user, procedure=procedure, fields=fields
                )
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "Saved." + " Imports will not undo this." * bool(corrected))
            return redirect(procedure)
    return render(request, "procedures/edit.html", {**context, "form": form})


@page(Right.MANAGE, "POST")
def delete_procedure(request: SignedInRequest, procedure_id: int) -> HttpResponse:
    edits.delete_procedure(user=request.user, procedure=procedure_or_404(request, procedure_id))
    messages.success(request, "The procedure has been deleted, with its videos.")
    return redirect("procedures")


class _CropForm(forms.Form):
    x = forms.IntegerField(label="Left", min_value=0)
    y = forms.IntegerField(label="Top", min_value=0)
    width = forms.IntegerField(min_value=1)
    height = forms.IntegerField(min_value=1)
    for_site = forms.BooleanField(
        label="Use it for this site's future videos of the same frame size", required=False
    )


@page(Right.MANAGE, "GET", "POST")
def crop(request: SignedInRequest, video_id: int) -> HttpResponse:
    video = video_or_404(request, video_id)
    extraction = Extraction.objects.filter(video=video).first()
    form = _CropForm(request.POST or None, initial=extraction.field_of_view if extraction else None)
    automatic = "automatic" in request.POST
    if automatic or form.is_valid():
        chosen = {} if automatic else dict(form.cleaned_data)
        for_site = chosen.pop("for_site", False)
        try:
            set_crop(user=request.user, video=video, crop=chosen or None, for_site=for_site)
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, "The video is being analysed again with the new crop.")
            return redirect(video.procedure or "videos")
    context = {
        "video": video,
        "extraction": extraction,
        "form": form,
        "site_has_crop": video.site.crops.filter(width=video.width, height=video.height).exists(),
    }
    return render(request, "procedures/crop.html", context)

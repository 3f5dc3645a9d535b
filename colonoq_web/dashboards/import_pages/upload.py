"""The pages that take a table. Marks are written at once, and the rest go on to a preview."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from colonoq_web.accounts.models import Site
from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.common.access import SignedInRequest, page
from colonoq_web.dashboards.common.forms import carried_out_once
from colonoq_web.dashboards.common.tables import spreadsheet, wanted_format
from colonoq_web.importing import sheet
from colonoq_web.importing.columns import Choices
from colonoq_web.importing.marks import MARKS
from colonoq_web.importing.models import Source
from colonoq_web.importing.reader import ENCODINGS
from colonoq_web.importing.reports.procedure_columns import STORED, measure_headings
from colonoq_web.importing.staging import StagedTable

_ENVELOPE_BYTES = 10_000  # what a form adds around its file
_MARK_PROBLEMS_SHOWN = 100


class _UploadForm(forms.Form):
    file = forms.FileField(
        label="CSV, XLSX, XLS or ODS file",
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx,.xlsm,.xls,.ods"}),
        help_text=f"Up to {sheet.MOST_ROWS:,} rows and {sheet.MOST_MEGABYTES} MB.",
    )

    def __init__(self, request: SignedInRequest, *sent: Any) -> None:
        super().__init__(*sent)
        if sources := Source.objects.visible_to(request.user):
            self.fields["source"] = forms.ModelChoiceField(
                sources,
                required=False,
                initial=request.GET.get("source"),
                empty_label="None",
                help_text="The system that the file is from, whose choices then apply.",
            )


# The CSRF check reads the body, so it comes in `_receive`, once the body may be large.
@csrf_exempt
@page(Right.MANAGE, "GET", "HEAD", "POST")
def upload(request: SignedInRequest) -> HttpResponseBase:
    if request.method != "POST":
        if file_format := wanted_format(request):
            header = [*STORED, *measure_headings().values()]
            return spreadsheet("import-template", file_format, header, [])
        return render(request, "import/upload.html", {"form": _UploadForm(request)})
    length = request.headers.get("Content-Length", "")
    if length.isdecimal() and int(length) > sheet.MOST_BYTES + _ENVELOPE_BYTES:
        context = {"form": _UploadForm(request), "refusal": sheet.TOO_LARGE}
        return render(request, "import/upload.html", context, status=413)
    request.upload_handlers = [TemporaryFileUploadHandler(request)]
    return _receive(request)


@csrf_protect
@carried_out_once
def _receive(request: SignedInRequest) -> HttpResponse:
    form = _UploadForm(request, request.POST, request.FILES)
    if not form.is_valid():
        return render(request, "import/upload.html", {"form": form})
    with form.cleaned_data["file"] as file:
        source = form.cleaned_data.get("source")
        staged = StagedTable.create(request.user, file.read(), source and source.pk)
    if staged.corrects_another:
        messages.info(request, "This corrects your last file, so your choices for it were kept.")
    return redirect("import-preview", staged.token)


class _MarksForm(forms.Form):
    file = forms.FileField(
        help_text="CSV or XLSX of up to 2 MB with the columns reference, kind (withdrawal, polyp "
        "or treatment), start and end, in seconds or as minutes:seconds. Its marks replace each "
        "procedure's earlier marks of the same kinds.",
        error_messages={"required": "Choose a file of up to 2 MB."},
    )
    encoding = forms.ChoiceField(choices=ENCODINGS.items(), required=False)
    sheet = forms.CharField(required=False, help_text="Of a workbook with several tables.")
    only_check = forms.BooleanField(label="Only check it", required=False)


@page(Right.MANAGE, "GET", "POST")
def import_marks(request: SignedInRequest) -> HttpResponse:
    sent = (request.POST, request.FILES) if request.method == "POST" else (None, None)
    form = _MarksForm(*sent)
    form.fields["site"] = forms.ModelChoiceField(
        Site.objects.visible_to(request.user), required=False, empty_label="Any"
    )
    form.order_fields(["file", "site"])
    problems = []
    if form.is_valid():
        chosen = form.cleaned_data
        site = chosen["site"].name if chosen["site"] else ""
        choices = Choices(encoding=chosen["encoding"], sheet=chosen["sheet"], site=site)
        try:
            rows = MARKS.read(chosen["file"].read(), choices)
            plan = MARKS.plan(user=request.user, sheet=rows, choices=choices)
            problems = plan.problems
        except sheet.UnreadableError as error:
            problems = [error.problem]
        if not problems:
            if chosen["only_check"]:
                messages.info(request, f"The table is sound, and would import {plan.counts}.")
                return redirect("import-marks")
            MARKS.write(user=request.user, plan=plan)
            messages.success(request, f"Imported {plan.counts}.")
            return redirect("withdrawals")
    context = {"form": form, "problems": problems[:_MARK_PROBLEMS_SHOWN], "count": len(problems)}
    return render(request, "import/marks.html", context)

from django import forms
from django.contrib import messages
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from colonoq_web.accounts.roles import Right
from colonoq_web.dashboards.access import SignedInRequest, page
from colonoq_web.dashboards.repeated_forms import carried_out_once
from colonoq_web.dashboards.spreadsheets import spreadsheet
from colonoq_web.dashboards.tables import wanted_format
from colonoq_web.procedures.importing import limits
from colonoq_web.procedures.importing.columns import FIELDS
from colonoq_web.procedures.importing.staging import StagedTable

_ENVELOPE_BYTES = 10_000  # what a form adds around its file


class _UploadForm(forms.Form):
    file = forms.FileField(
        label="CSV, XLSX, XLS or ODS file",
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx,.xlsm,.xls,.ods"}),
        help_text=f"Up to {limits.MOST_ROWS:,} rows and {limits.MOST_MEGABYTES} MB.",
    )


# The CSRF check reads the body, so it comes in `_receive`, once the body may be large.
@csrf_exempt
@page(Right.MANAGE, "GET", "HEAD", "POST")
def upload(request: SignedInRequest) -> HttpResponseBase:
    if request.method != "POST":
        if file_format := wanted_format(request):
            return spreadsheet("import-template", file_format, FIELDS, [])
        return render(request, "import/upload.html", {"form": _UploadForm()})
    length = request.headers.get("Content-Length", "")
    if length.isdecimal() and int(length) > limits.MOST_BYTES + _ENVELOPE_BYTES:
        context = {"form": _UploadForm(), "refusal": limits.TOO_LARGE}
        return render(request, "import/upload.html", context, status=413)
    request.upload_handlers = [TemporaryFileUploadHandler(request)]
    return _receive(request)


@csrf_protect
@carried_out_once
def _receive(request: SignedInRequest) -> HttpResponse:
    form = _UploadForm(request.POST, request.FILES)
    if not form.is_valid():
        return render(request, "import/upload.html", {"form": form})
    with form.cleaned_data["file"] as file:
        staged = StagedTable.create(request.user, file.read())
    if staged.corrects_another:
        messages.info(request, "This corrects your last file, so your choices for it were kept.")
    return redirect("import-preview", staged.token)

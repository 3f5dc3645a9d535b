"""Recognising a patient's number, or a text that may name a patient, without keeping it.

The hashes are keyed with the installation's secret key, which is not in the database.
"""

import hmac
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from functools import cache

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from colonoq_web.procedures.bulk import batches, insert
from colonoq_web.procedures.file_names import words
from colonoq_web.procedures.models import LabReport, PatientKey
from colonoq_web.procedures.references import as_a_number
from colonoq_web.procedures.transactions import erase_on_commit

KEPT_DAYS = 90  # from the import


@cache
def _key(secret: str) -> bytes:
    return salted_hmac("colonoq.patients", "", secret=secret, algorithm="sha256").digest()


def keyed_hash(text: str) -> str:
    return hmac.digest(_key(settings.SECRET_KEY), text.encode(), "sha256").hex()[:32]


def patient_digest(site_id: int, number: str) -> str:
    """Empty for no number. Two sites may give one number to two people."""
    plain = as_a_number("".join(words(as_a_number(number))))
    is_a_number = any(digit in "123456789" for digit in plain)
    return keyed_hash(f"patient {site_id} {plain}") if is_a_number else ""


def keep_patient_keys(
    site_id: int, of_procedures: Mapping[int, str], of_others: Collection[tuple[str, date]]
) -> None:
    """Digests by procedure, and with the day for each `OtherExamination`."""
    keys = PatientKey.objects.filter(site=site_id)
    stored = set(keys.values_list("digest", "procedure", "day"))
    given: set[tuple[str, int | None, date | None]] = {
        *((digest, pk, None) for pk, digest in of_procedures.items()),
        *((digest, None, day) for digest, day in of_others),
    }
    new = [each for each in given - stored if each[0]]
    for ids in batches(pk for _, pk, _ in new if pk):
        PatientKey.objects.filter(procedure__in=ids).delete()
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    rows = ((site_id, now, digest, pk, day and day.isoformat()) for digest, pk, day in new)
    insert(PatientKey, ["site_id", "received_at", "digest", "procedure_id", "day"], rows)


def forget_patients(opted_in: Collection[int]) -> None:
    """Those whose time is up, and all at any other site than these."""
    recent = {"site__in": opted_in, "received_at__gt": timezone.now() - timedelta(days=KEPT_DAYS)}
    keys = PatientKey.objects.exclude(**recent)
    reports = LabReport.objects.exclude(patient="").exclude(**recent)
    if keys.exists() or reports.exists():
        with transaction.atomic():
            keys.delete()
            reports.filter(reference="").exclude(procedure=None, by_hand=False).delete()
            reports.update(patient="")
            erase_on_commit()

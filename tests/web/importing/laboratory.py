"""Laboratories' files, and importing any table as the page and the command do."""

from django.apps import apps

from colonoq_web.importing.columns import Memory
from colonoq_web.importing.models import Source
from colonoq_web.importing.sources import save_source
from colonoq_web.importing.tables import plan_table, read_table, write_table
from colonoq_web.procedures.models import Finding, Procedure
from tests.web import factories

BY_REFERENCE = "Exam ID,Jar,Specimen,Diagnosis"
BY_PATIENT = "MRN,Received,Jar,Specimen,Diagnosis"
ADENOMA, SERRATED, OTHER = "Tubular adenoma", "Sessile serrated lesion", "Hyperplastic polyp"
UNHEARD_OF = "Zorblax of Mrs Secret"


def table(heading, *rows):
    return "\n".join([heading, *rows]) + "\n"


def planned(user, content, source=None, **chosen):
    choices = Memory(user, source and source.pk).choices()
    vars(choices).update(chosen)
    content = content.encode() if isinstance(content, str) else content
    return plan_table(user=user, sheet=read_table(content, choices), choices=choices)


def imported(user, content, source=None, **chosen):
    plan = planned(user, content, source, **chosen)
    write_table(user=user, plan=plan)
    return plan


def counts(reference="E1"):
    return Procedure.objects.values_list("adenomas", "serrated_lesions").get(reference=reference)


def jars(reference="E1"):
    return list(
        Finding.objects.filter(procedure__reference=reference).values_list("label", "histology")
    )


def source_at(*sites, user, name="Reports", **fields):
    at = [factories.site(each) for each in sites]
    return save_source(user=user, source=Source(), fields={"name": name, **fields}, sites=at)


def whole_database():
    return repr([list(model.objects.values()) for model in apps.get_models()])

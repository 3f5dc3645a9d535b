"""A source goes on sending a local measure under the name that it had."""

from colonoq_web.procedures.models import LocalMeasure, Procedure
from tests.web import factories
from tests.web.importing.laboratory import imported
from tests.web.importing.tables import table

NAMING = {"site": "North", "physician": "Dr A", "performed_on": "2025-03-14"}


def test_a_former_name_imports_until_another_measure_takes_it():
    def answers(reference):
        imported(manager, table(NAMING | {"reference": reference, "Complication": "yes"}))
        return Procedure.objects.get(reference=reference).measures

    manager = factories.user("manager", "North")
    renamed = LocalMeasure.objects.create(name="Complication", target=1)
    for name in ("Any complication", "Harm"):
        renamed.name = name
        renamed.save()
    assert answers("R1") == {renamed.key: True}
    new = LocalMeasure.objects.create(name="complication", target=1)
    assert answers("R2") == {new.key: True}

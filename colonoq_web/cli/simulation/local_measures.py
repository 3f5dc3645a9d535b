"""Two local measures of the simulated unit: one where higher is better, and a rare event."""

from collections import defaultdict
from datetime import date, timedelta

import numpy as np

from colonoq_web.cli.simulation import unit
from colonoq_web.procedures.bulk import batches
from colonoq_web.procedures.models import LocalMeasure, Procedure

# F reaches the cecum and forgets the picture. L removes many polyps, and has more bleeds.
FORGETS_THE_PHOTO, HAS_COMPLICATIONS = "Physician F", "Physician L"
_PHOTOS_BEGAN = timedelta(days=500)


def add_local_measures(today: date, seed: int) -> None:
    """Photographs were not recorded in the first months, and West records no complications."""
    photo = LocalMeasure.objects.create(name="Cecum photographed", target=90)
    harm = LocalMeasure.objects.create(name="Complication", target=0.5, higher_is_better=False)
    random, alike = np.random.default_rng([seed, 3]), defaultdict(list)
    for each in Procedure.objects.select_related("site", "physician").order_by("reference"):
        name, answers = each.physician.name, {}
        remembered = random.random() < (0.78 if name == FORGETS_THE_PHOTO else 0.97)
        harmed = random.random() < (0.028 if name == HAS_COMPLICATIONS else 0.002)
        if today - each.performed_on < _PHOTOS_BEGAN and each.cecum_reached is not None:
            answers[photo.key] = each.cecum_reached and remembered
        if each.site.name != unit.WEST:
            answers[harm.key] = harmed
        alike[tuple(answers.items())].append(each.pk)
    for shared, ids in alike.items():
        for batch in batches(ids):
            Procedure.objects.filter(pk__in=batch).update(measures=dict(shared))

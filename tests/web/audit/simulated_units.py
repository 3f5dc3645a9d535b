"""Simulated units as a mirror, so that thousands of audits need no writes to the database."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from colonoq_web.analysis.scoring.active_model import STARTER_NAME
from colonoq_web.audit.mirror import current
from colonoq_web.audit.mirror.columns import Columns, _stored, fields_of
from colonoq_web.audit.selection import Selection, default_profile
from colonoq_web.procedures.models import Procedure
from tests.web import factories

_INDICATIONS = ["screening", "surveillance", "positive_test"]
[SCREENING] = _stored(["screening"])


@dataclass
class Unit:
    who: np.ndarray  # each procedure's physician, from 0
    columns: dict[str, np.ndarray]

    def forget(self, which, *names):
        for name in names:
            self.columns[name] = np.where(which, np.nan, self.columns[name])


class Simulator:
    def __init__(self, admin, seed, physicians=20):
        self.random, self._admin, self._profile = (
            np.random.default_rng(seed),
            admin,
            default_profile(),
        )
        self._ids = np.array([factories.physician(f"Dr {n:02}").pk for n in range(physicians)])
        self._sites = np.array([factories.site(name).pk for name in ("North", "South", "West")])

    def unit(self, sizes, skill=1.0):
        """Very different patients, overdispersed counts, and every true rate above its target.

        On average ADR is 52%, or 62% after a positive test; serrated lesions are found in 13%,
        the cecum is reached in 97.5%, 94% are well prepared, and withdrawal takes 9 minutes.
        """
        random, count = self.random, len(sizes)
        who = np.repeat(np.arange(count), sizes)
        n = len(who)
        age = random.normal(random.uniform(56, 70, count)[who], 8).clip(30, 95).round()
        male = random.random(n) < random.uniform(0.25, 0.75, count)[who]
        why = random.binomial(2, expit(random.normal(-0.5, 0.8, count))[who])
        mean = 1.05 * np.exp(0.025 * (age - 60) + 0.35 * male + 0.25 * why)
        mean *= np.broadcast_to(skill, count)[who]
        polyps = random.poisson(mean * random.gamma(1.5, 1 / 1.5, n))
        adenomas = random.binomial(polyps, 0.6)
        columns = dict.fromkeys(current._OF_PROCEDURES, np.full(n, np.nan)) | {
            "pk": np.arange(n),
            "site": np.full(n, self._sites[0]),
            "physician": self._ids[who],
            "performed_on": np.full(n, 739_000),
            "status": _stored(["no_video"]).repeat(n),
            "trainee": _stored([""]).repeat(n),
            "measures": _stored([{}]).repeat(n),
            "age": age,
            "sex": _stored(["female", "male"])[male.astype(int)],
            "indication": _stored(_INDICATIONS)[why],
            "polyps": polyps,
            "adenomas": adenomas,
            "serrated_lesions": random.binomial(polyps - adenomas, 0.22),
            "cecum_reached": random.random(n) < 0.975,
            "bbps": np.where(random.random(n) < 0.94, 8, 4),
            "withdrawal_min": random.gamma(16, 9 / 16, n).round(),
        }
        return Unit(who, columns)

    def filmed_unit(self, *, effect, sites=1):
        """A quarter of the procedures are recorded, and each polyp adds about 1.5 Q-minutes.

        Polyps are found in proportion to the physician's inspection to the power of `effect`.
        """
        random, count = self.random, len(self._ids)
        inspection, knack = random.lognormal(0, 0.2, count), random.lognormal(0, 0.2, count)
        at = np.arange(count) % sites
        equipment, patients = random.lognormal(0, 0.2 * (sites > 1), (2, sites))
        unit = self.unit(
            random.integers(100, 300, count), knack * patients[at] * inspection**effect
        )
        n = len(unit.who)
        q = 6 * inspection[unit.who] * random.lognormal(0, 0.25, n)
        q = (q + random.gamma(2 * unit.columns["polyps"], 0.75)) * equipment[at][unit.who]
        score = {
            "score": np.ones(n),
            "score__model": _stored([STARTER_NAME]).repeat(n),
            "score__withdrawal_source": _stored(["mark"]).repeat(n),
            "score__comparable": np.ones(n),
            "score__q_offline": q,
        }
        unit.columns |= score | {"site": self._sites[at][unit.who]}
        unit.forget(random.random(n) > 0.25, *score)
        return unit

    def selection(self, unit):
        procedures = Columns(
            {name: each.astype(float) for name, each in unit.columns.items()},
            fields_of(Procedure.objects.all(), unit.columns),
        )
        mirror = current.Mirror(procedures, shares=None)
        return Selection(self._admin, profile=self._profile, mirror=lambda: mirror)

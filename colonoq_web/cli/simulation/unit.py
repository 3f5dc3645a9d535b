"""The simulated sites and physicians, what is planted in each, and their colonoscopies."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

NORTH, SOUTH, WEST = "Simulated North", "Simulated South", "Simulated West"

_RARE = {"ibd": 3.0, "genetic": 1.0, "therapeutic": 2.0, "emergency": 1.0}
NEED_ATTENTION = ("Physician G", "Physician N")

RECORDED_SHARE = {NORTH: 0.10, SOUTH: 0.08, WEST: 0.07}
_FEWEST_RECORDINGS = 24
PATHOLOGY_TAKES_DAYS = 18

# What a typical physician finds in a screening patient of 60.
_TYPICAL_POLYPS = 1.15
_TYPICAL_CLEAR_MIN = 7.5
_RISK_A_DECADE = 1.3
_RISK_OF_SEX = {"female": 0.82, "male": 1.18}
_RISK_OF_INDICATION = {"surveillance": 1.35, "diagnostic": 0.8, "positive_test": 1.7, "ibd": 0.5}
# Of the gamma-distributed proneness to polyps. It makes the variance about twice the mean.
_PRONENESS_SHAPE = 2.0
_HISTOLOGY = (0.62, 0.10, 0.28)  # adenoma, serrated, neither
_MOST_POLYPS = 12
_BBPS_SHARES = (0, 0, 0, 0.005, 0.015, 0.035, 0.225, 0.22, 0.22, 0.28)
_LEFT_EMPTY = {
    "age": 0.01,
    "indication": 0.015,
    "cecum_reached": 0.005,
    "bbps": 0.02,
    "withdrawal_min": 0.08,
}


@dataclass(frozen=True)
class CaseMix:
    mean_age: float
    indications: dict[str, float]  # relative frequencies


GENERAL = CaseMix(61, {"screening": 42, "surveillance": 22, "diagnostic": 24, "positive_test": 5})
YOUNGER = CaseMix(55, {"screening": 35, "surveillance": 8, "diagnostic": 48, "positive_test": 2})
HIGH_RISK = CaseMix(66, {"screening": 18, "surveillance": 35, "diagnostic": 8, "positive_test": 32})


def indication_shares(mix: CaseMix) -> dict[str, float]:
    every = mix.indications | _RARE
    return {name: count / sum(every.values()) for name, count in every.items()}


@dataclass(frozen=True)
class SimulatedPhysician:
    letter: str
    site: str
    procedures: int
    case_mix: CaseMix
    clear_share: float  # of the withdrawal, on average
    inspection_min: float  # the mean withdrawal without the time spent on polyps
    cecum_rate: float = 0.98
    second_site: str | None = None
    days_in_post: int = 730

    @property
    def name(self) -> str:
        return f"Physician {self.letter}"

    @property
    def identifier(self) -> str:
        return f"SIM{ord(self.letter):07}"


# G hurries the withdrawal. N takes long enough, but sees little and often misses the cecum.
# D and R find few polyps only because their patients are young, and must not be flagged for it.
PHYSICIANS = (
    SimulatedPhysician("A", NORTH, 460, GENERAL, 0.80, 10.6),
    SimulatedPhysician("B", NORTH, 380, HIGH_RISK, 0.74, 9.4),
    SimulatedPhysician("C", NORTH, 420, GENERAL, 0.72, 9.6, second_site=SOUTH),
    SimulatedPhysician("D", NORTH, 360, YOUNGER, 0.78, 9.6),
    SimulatedPhysician("E", NORTH, 520, GENERAL, 0.88, 12.2),
    SimulatedPhysician("F", NORTH, 300, GENERAL, 0.70, 9.8),
    SimulatedPhysician("G", NORTH, 440, GENERAL, 0.62, 5.6),
    SimulatedPhysician("H", SOUTH, 400, HIGH_RISK, 0.84, 10.8),
    SimulatedPhysician("I", SOUTH, 340, GENERAL, 0.76, 9.0),
    SimulatedPhysician("J", SOUTH, 480, GENERAL, 0.78, 10.0, second_site=WEST),
    SimulatedPhysician("K", SOUTH, 210, GENERAL, 0.68, 10.4),
    SimulatedPhysician("L", SOUTH, 390, GENERAL, 0.86, 11.2),
    SimulatedPhysician("M", SOUTH, 330, HIGH_RISK, 0.80, 9.0),
    SimulatedPhysician("N", WEST, 410, GENERAL, 0.40, 9.2, cecum_rate=0.88),
    SimulatedPhysician("O", WEST, 370, GENERAL, 0.82, 9.2),
    SimulatedPhysician("P", WEST, 450, GENERAL, 0.74, 11.0),
    SimulatedPhysician("Q", WEST, 290, HIGH_RISK, 0.76, 12.0),
    SimulatedPhysician("R", WEST, 350, YOUNGER, 0.82, 10.2),
    SimulatedPhysician("S", WEST, 180, GENERAL, 0.72, 9.4, days_in_post=400),
    SimulatedPhysician("T", SOUTH, 60, GENERAL, 0.70, 10.0, days_in_post=120),
)


def recorded_share(physician: SimulatedPhysician) -> float:
    """Those who do few procedures, such as a newcomer, have more of them recorded."""
    return max(RECORDED_SHARE[physician.site], _FEWEST_RECORDINGS / physician.procedures)


@dataclass(frozen=True)
class Case:
    physician: SimulatedPhysician
    site: str
    performed_on: date
    days_ago: int  # as drawn, before it was moved to a working day
    clear_share: float
    inspection_s: int
    removals_s: list[int]  # one for each polyp
    reported: dict[str, Any]  # the procedure's columns; one that was left empty is absent

    @property
    def withdrawal_s(self) -> int:
        return self.inspection_s + sum(self.removals_s)


def simulate_case(physician: SimulatedPhysician, today: date, random: np.random.Generator) -> Case:
    """No draw depends on `today`, so the unit has the same results whenever it is made."""
    shares = indication_shares(physician.case_mix)
    indication = str(random.choice(list(shares), p=list(shares.values())))
    age = int(np.clip(random.normal(physician.case_mix.mean_age, 10), 20, 92))
    sex = "female" if random.random() < 0.5 else "male"
    clear_share = random.beta(18 * physician.clear_share, 18 * (1 - physician.clear_share))
    inspection_min = min(physician.inspection_min * random.lognormal(-0.02, 0.2), 20)

    risk = _RISK_A_DECADE ** ((age - 60) / 10) * _RISK_OF_SEX[sex]
    risk *= _RISK_OF_INDICATION.get(indication, 1.0)
    risk *= random.gamma(_PRONENESS_SHAPE, 1 / _PRONENESS_SHAPE)
    # The planted link: polyps are found in proportion to the minutes of clear view.
    thoroughness = clear_share * inspection_min / _TYPICAL_CLEAR_MIN
    polyps = min(int(random.poisson(_TYPICAL_POLYPS * risk * thoroughness)), _MOST_POLYPS)
    adenomas, serrated, _ = random.multinomial(polyps, _HISTOLOGY).tolist()
    removals_s = random.integers(25, 75, polyps).tolist()

    days_ago = int(random.integers(physician.days_in_post))
    columns = {
        "age": age,
        "sex": sex,
        "indication": indication,
        "polyps": polyps,
        "adenomas": adenomas,
        "serrated_lesions": serrated,
        "cecum_reached": random.random() < physician.cecum_rate,
        "bbps": float(random.choice(len(_BBPS_SHARES), p=_BBPS_SHARES)),
        "withdrawal_min": round(inspection_min + sum(removals_s) / 60),
    }
    away = random.random() < 0.25
    return Case(
        physician=physician,
        site=(away and physician.second_site) or physician.site,
        performed_on=working_day(today - timedelta(days=days_ago)),
        days_ago=days_ago,
        clear_share=clear_share,
        inspection_s=round(60 * inspection_min),
        removals_s=removals_s,
        reported=_with_gaps(columns, days_ago, random),
    )


def working_day(day: date) -> date:
    return day - timedelta(days=3) if day.weekday() >= 5 else day


def _with_gaps(
    columns: dict[str, Any], days_ago: int, random: np.random.Generator
) -> dict[str, Any]:
    empty = {name for name, share in _LEFT_EMPTY.items() if random.random() < share}
    if columns["polyps"] and (days_ago < PATHOLOGY_TAKES_DAYS or random.random() < 0.005):
        empty |= {"adenomas", "serrated_lesions"}
    if random.random() < 0.01:
        empty |= {"polyps", "adenomas", "serrated_lesions"}
    return {name: value for name, value in columns.items() if name not in empty}

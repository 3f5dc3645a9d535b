"""Addresses that the users of a simulated hospital group ask for, with filters drawn at random."""

import random
from base64 import b64encode
from datetime import timedelta
from urllib.parse import urlencode

from benchmarks.simulated_group import DAYS, FIRST_DAY
from colonoq_web.accounts.models import Site, User
from colonoq_web.accounts.roles import Right
from colonoq_web.analysis.mucosa.concept_sets import active_set
from colonoq_web.analysis.scoring.active_model import STARTER_NAME
from colonoq_web.audit.comparison import X_AXES, Y_AXES
from colonoq_web.audit.gaps import gaps
from colonoq_web.audit.models import FrozenAudit, Profile
from colonoq_web.audit.selection import Selection
from colonoq_web.procedures.models import Physician, Procedure, Status

USERS = ("admin", "manager", "physician", "uploader", "integration")
_SORTS = ("reference", "date", "site", "physician", "polyps", "q_offline", "withdrawal", "status")
_PAGES = (2, 20, 10**6)  # Beyond the end is the last page.
_A_QUARTER = "from=2024-04-01&to=2024-06-30"
_ADMIN_LISTS = ("jobs", "sites", "physicians", "users", "tokens", "profiles", "measures")
_Choices = dict[str, tuple[object, ...]]


class Browsing:
    def __init__(self, username: str, seed: int = 0) -> None:
        self._random, user = random.Random(seed), User.objects.get(username=username)
        sites = dict(Site.objects.visible_to(user).values_list("pk", "name"))
        physicians = dict(Physician.objects.visible_to(user).values_list("pk", "name"))
        procedures = tuple(Procedure.objects.visible_to(user).values_list("pk", flat=True))
        self._ids = {
            "physician": tuple(physicians),
            "site": tuple(sites),
            "set": (active_set().name,),
            "procedure": procedures,
            "audit": tuple(FrozenAudit.objects.visible_to(user).values_list("pk", flat=True)),
        }
        days = [FIRST_DAY + timedelta(days=day) for day in range(DAYS)]
        place: _Choices = {
            "from": tuple(days[: DAYS // 2]),
            "to": tuple(days[DAYS // 2 :]),
            "site": tuple(sites.values()),
        }
        audit = place | {"profile": tuple(Profile.objects.values_list("name", flat=True))}
        audit["trainees"] = ("", "", "without")
        keys = tuple(Selection(user).indicators)
        trend = audit | {"trend": keys}
        listed = {"sort": (*_SORTS, *(f"-{each}" for each in _SORTS)), "page": _PAGES}
        fetched = place | {"status": tuple(Status.values), "physician": tuple(physicians.values())}
        cursors = tuple(b64encode(f"p={pk}".encode()).decode() for pk in procedures[::100])
        by_right: dict[Right, dict[str, _Choices]] = {
            Right.VIEW: {
                "/procedures/": audit | listed | {"reference": ("sim", "12", "SIM-0007919")},
                "/procedures/?sort=reference": {"page": _PAGES, "reference": ("sim", "12")},
                "/procedures/?sort=-date": {
                    "counted_in": keys,
                    "unknown_in": keys,
                    "gap": tuple(gaps(Selection(user))),
                    "fifth": (1, 2, 3, 4, 5),
                    "physician": tuple(physicians),
                },
                "/procedures/{procedure}/": {},
                "/api/v1/procedures/": fetched | {"page_size": (1000,), "cursor": cursors},
                "/api/v1/procedures/?reference=SIM-0007919": {"site": place["site"]},
                "/api/v1/procedures/?updated_since=2020-01-01T00:00:00Z": fetched,
                "/api/v1/concepts/": {},
                "/checks/": place | {"page": _PAGES},
            },
            Right.AUDIT: {
                "/physicians/{physician}/": trend,
                f"/physicians/{{physician}}/?{_A_QUARTER}": {},
                "/data-quality/": audit,
                "/checks/reports/": place | {"page": _PAGES, "physician": tuple(physicians)},
                "/concepts/named/{set}/1/procedures/": audit | {"page": _PAGES},
                "/api/v1/physicians/": audit,
                "/api/v1/sites/": audit,
            },
            Right.COMPARE: {
                f"/?{_A_QUARTER}": {},
                f"/indicators/?{_A_QUARTER}&change=1": {},
                "/": audit | {"x": X_AXES, "y": Y_AXES, "by": ("site",)},
                "/api/v1/comparison/": audit | {"x": keys, "y": Y_AXES},
                "/indicators/": audit | {"by": ("site",), "change": (1,)},
                "/trainees/": audit,
                "/follow-ups/": audit,
                "/funnels/": audit,
                "/trends/": trend,
                "/sites/{site}/": trend,
                "/audits/": {},
                "/audits/{audit}/": {},
            },
            Right.RECORD: {
                "/withdrawals/": {"page": _PAGES},
                "/waiting/": {},
                "/videos/": {},
                "/procedures/new/": {},
                "/procedures/{procedure}/edit/": {},
            },
            Right.MANAGE: {
                "/import/": {},
                "/disputes/": {},
                "/waiting/corrections/": {},
                "/waiting/jars/": {"page": _PAGES},
                "/waiting/diagnoses/": {"page": _PAGES},
                "/physicians/{physician}/merge/": {},
                **{page: {} for page in ("/models/", f"/models/named/{STARTER_NAME}/")},
                **{page: {} for page in ("/concepts/", "/concepts/named/{set}/")},
            },
            Right.ADMINISTER: {
                "/admin/access-log/": {"page": _PAGES, "user": ("man",), "text": ("proc", "zzz")},
                **{f"/admin/{page}/": {} for page in _ADMIN_LISTS},
            },
        }
        allowed = (pages for right, pages in by_right.items() if right in user.rights)
        self.pages = {page: choices for pages in allowed for page, choices in pages.items()}

    def address(self, page: str, *, filtered: bool) -> str:
        """With each of the page's filters as likely as not, if `filtered`."""
        draw = self._random
        path = page.format(**{name: draw.choice(ids) for name, ids in self._ids.items() if ids})
        choices = self.pages[page].items() if filtered else ()
        query = urlencode({name: draw.choice(of) for name, of in choices if draw.random() < 0.5})
        return f"{path}{'&' if '?' in path else '?'}{query}" if query else path

    def any_address(self) -> str:
        page = self._random.choice(list(self.pages))
        return self.address(page, filtered=self._random.random() < 0.5)

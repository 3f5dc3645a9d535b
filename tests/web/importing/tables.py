"""Small tables, and importing them as the page and the command do."""

import csv
import io

from openpyxl import Workbook

from colonoq_web.importing.columns import Memory
from colonoq_web.importing.reports.planning import PROCEDURES
from colonoq_web.procedures.models import Procedure

BASIC = "reference,site,physician,performed_on"
FIELDS = [
    *BASIC.split(","),
    *("polyps", "adenomas", "serrated_lesions", "age", "sex", "indication"),
    *("cecum_reached", "bbps", "withdrawal_min"),
]
CLEAN = (
    f"{','.join(FIELDS)}\n"
    "0042,North,Dr Ä,2025-03-14,2,1,0,61,female,screening,true,7.5,8.5\n"
    "A-17,North,Dr B,2025-04-02,3,,,70,male,positive_test,false,6,10.25\n"
)
WITHOUT_ZEROS = f"{BASIC},polyps,adenomas,serrated_lesions\n" + "".join(
    f"{number:02},North,Dr A,2025-03-14,{('2,1,', '1,,', ',,', ',,')[number % 4]}\n"
    for number in range(12)
)


def table(*rows, basic=False):
    """Each row is cells by heading. `basic` fills in the four columns that a procedure needs."""
    usual = {"reference": "R1", "site": "North", "physician": "Dr A", "performed_on": "2025-03-14"}
    rows = [usual | row if basic else row for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(heading for row in rows for heading in row))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def report(*rows):
    """Procedures R1, R2 and so on, with these further cells."""
    return table(*({"reference": f"R{n}"} | row for n, row in enumerate(rows, 1)), basic=True)


def planned(user, content, **chosen):
    choices = Memory(user, chosen.get("source_id")).choices()
    vars(choices).update(chosen)
    content = content.encode() if isinstance(content, str) else content
    return PROCEDURES.plan(user=user, sheet=PROCEDURES.read(content, choices), choices=choices)


def imported(user, content, **chosen):
    plan = planned(user, content, **chosen)
    PROCEDURES.write(user=user, plan=plan)
    return plan


def errors(user, content, **chosen):
    return [str(problem) for problem in planned(user, content, **chosen).problems]


def stored(*names):
    names = names or [f"{n}__name" if n in ("site", "physician") else n for n in FIELDS]
    return list(Procedure.objects.order_by("reference").values_list(*names))


def workbook(**sheets):
    """A cell is a value, or a value and its number format."""
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(row, column, value)
                written.number_format = number_format or written.number_format
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()

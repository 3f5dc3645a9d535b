"""Tables of procedures, such as a report writer's export. `planning` takes one through these:

procedure_columns    their columns: a new one is added here, and its headings in headings.toml
headings             which column is which, where that takes more than its heading
polyps               a row for each polyp, as one for each procedure (with finding_types)
examinations         which rows are colonoscopies, and statuses which of them took place
records              each column's texts as values (with indications and empty_counts)
physicians           for whom each row counts
times, patients      the start, end and withdrawal, and the age, once a row's day is known
sorting              each row as new, changed, unchanged or a problem, in a plan (with plan)
writing              the one writer of imported procedures
"""

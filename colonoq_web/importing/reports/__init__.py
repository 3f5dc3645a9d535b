"""Tables of procedures, such as a report writer's export.

procedure_columns    their columns: a new one is added here
examinations         which rows are colonoscopies
records, planning    the rows as values, and those as a plan (with plan)
writing              the one writer of imported procedures
"""

"""Importing tables. Every kind takes one way: it is read, planned, previewed, and then written.

kinds                what a kind of table declares, and what every plan has
reader               a file to a sheet, and a sheet to a table (with sheet and workbook)
columns              which column is which field, and the user's choices
values, dates        one cell's text as a value

procedure_columns    the columns of a table of procedures: a new one is added here
records, planning    its rows as values, and those as a plan (with plan and staging)
writing              the one writer of imported procedures

marks, real_colon    the other things that can be imported
"""

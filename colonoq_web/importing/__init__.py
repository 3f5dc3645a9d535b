"""Importing tables. Every kind takes one way: it is read, planned, previewed, and then written.

kinds                what a kind of table declares, and what every plan has
reader               a file to a sheet, and a sheet to a table (with sheet and workbook)
columns              which column is which field, and the user's choices
cells/               one cell's text as a value
wording/, diagnoses  a unit's own words, by phrases in TOML; a diagnosis as a finding

reports/, jars/      the two kinds that have a preview. tables says which a file is (with staging)
sources, deliveries  choices kept under a name, and the files that arrive in a source's folder
batch                many procedures from the API
marks, real_colon    the other things that can be imported
"""

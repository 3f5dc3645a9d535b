"""One cell's text as a number, a name, a date or a time of day; and guarding free text."""

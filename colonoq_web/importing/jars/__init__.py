"""The laboratory's file, with a row for each jar.

columns     its columns, which are told apart by their headings and their values
rows        its rows as reports, each with its jars
planning    what those would do, and doing it
"""

"""Importing tables of procedures and of marks, and merging the spellings that imports bring."""

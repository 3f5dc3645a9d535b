"""Importing tables of procedures and marks, and the REAL-Colon data set."""

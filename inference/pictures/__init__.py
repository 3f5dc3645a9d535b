"""The pictures that people see, written so that they show no patient."""

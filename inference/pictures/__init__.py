"""The pictures that people see, written so that they show no patient."""

# Raise this when the checks improve, and all that is stored is checked again. It stands here, so
# that reading it loads no decoder.
CHECK_VERSION = 2

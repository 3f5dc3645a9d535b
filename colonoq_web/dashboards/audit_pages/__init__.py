"""The Results menu: figures by physician, site and period."""

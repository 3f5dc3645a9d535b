"""The Dashboard menu: figures by physician, site and period, report cards and sign-off."""

"""Each process's copy, in NumPy columns, of all that figures are made from."""

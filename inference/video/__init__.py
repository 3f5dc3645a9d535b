"""Reading recordings: their clock, their layout and their samples. Imports no torch."""

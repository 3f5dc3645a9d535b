"""What one import takes at most. docs/importing.md states these."""

MOST_MEGABYTES = 50
MOST_UNPACKED_MEGABYTES = 200
MOST_ROWS = 200_000
MOST_COLUMNS = 200
MOST_CELLS = 10_000_000
MOST_NEW_NAMES = 1_000
ROWS_SEARCHED_FOR_HEADER = 30
# With the empty ones, which a spreadsheet may save up to its own edges.
SPREADSHEET_ROWS, SPREADSHEET_COLUMNS = 2**20, 2**14
WORKBOOK_MEMORY_BYTES = 1_500_000_000
WORKBOOK_S = 120

MOST_BYTES = MOST_MEGABYTES * 1_000_000
TOO_LARGE = f"The file is larger than {MOST_MEGABYTES} MB. Split it, and import each part."

"""The HTML reports of runs, studies and ERD."""

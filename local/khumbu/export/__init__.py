"""Stage 10: the data in the forms of other toolkits."""

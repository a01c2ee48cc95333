"""The tasks of a recipe's own steps."""

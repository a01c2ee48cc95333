"""Typed settings: their definitions, and how files and the command line feed them."""

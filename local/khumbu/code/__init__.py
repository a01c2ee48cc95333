"""Code outside the library: khumbu's scripts, and the files in a recipe's own local/."""

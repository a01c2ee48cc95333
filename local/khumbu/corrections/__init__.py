"""A person's corrections: their table, the audio that each belongs to, and the steps that apply them."""

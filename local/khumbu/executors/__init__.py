"""Where tasks run: a local pool, or a Kaldi-style launcher."""

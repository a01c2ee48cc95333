"""Where tasks run: a local pool, a Kaldi-style launcher, or Dask."""

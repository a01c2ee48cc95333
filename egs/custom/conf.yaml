# Your own corpus, from --corpus-dir. Its sets are those found there.
corpus: custom
default_stages: 0 1 2 3 4

# One corpus of the work directories in --parts. Stages 5 and 9 also run unasked if every part has run them.
corpus: combined
default_stages: 0 1 2 3 4 6
self_sufficient: true
musan: false

# Long recordings from --corpus-dir, with a text, subtitles or nothing. Stage 1 finds their segments.
corpus: longform
default_stages: 0 1 2 3 4

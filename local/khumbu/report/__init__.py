"""exp/report/index.html, built from stamps and a few samples, so that its size does not grow with the corpus."""

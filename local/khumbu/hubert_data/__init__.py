"""fairseq's folder of tables, labels and dictionaries."""

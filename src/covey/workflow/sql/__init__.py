"""score.sql: a model's parsing, preprocessing and assignment as one query."""

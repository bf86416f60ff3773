"""Teaching tools: an interactive page, algorithm traces and a quiz, all computed by the library."""

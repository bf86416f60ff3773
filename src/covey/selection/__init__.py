"""Model selection: the method and k, clustering tendency, and bootstrap stability."""

"""The exact minimum-scatter partition."""

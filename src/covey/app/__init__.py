"""`covey app`: clustering in a browser. The server keeps state, and a worker process computes."""

"""The functions that run in the worker process. The server process never imports them."""

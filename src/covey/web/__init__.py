"""The loopback server and the page assets that `covey app` and `covey learn` share."""

"""Every method against its baselines, on inputs that were not used for tuning."""

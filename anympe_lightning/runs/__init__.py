"""A config in, a run out: fit, validate, test, predict, and the resumable answer job."""

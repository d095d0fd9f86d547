"""Property tests are seeded and quick. The CUDA tests need none of this."""

from hypothesis import HealthCheck, settings, strategies

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

seeds = strategies.integers(0, 10**6)

"""Models that give each variable's distribution given those before it."""

"""Learn models from rows, and repair them from local estimates."""

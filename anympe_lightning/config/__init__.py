"""Settings, the merging of config files and flags, and objects made from class paths."""

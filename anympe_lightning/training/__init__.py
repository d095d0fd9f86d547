"""Everything that runs under a Lightning Trainer."""

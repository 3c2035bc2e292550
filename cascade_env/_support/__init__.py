"""Files, seeds, the machine and former names: nothing here knows the game."""

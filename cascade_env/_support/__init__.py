"""Files, seeds, the machine and users' modules: nothing here knows the game."""

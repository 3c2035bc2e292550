"""Games as data: collecting them, storing them, and reading them as transitions."""

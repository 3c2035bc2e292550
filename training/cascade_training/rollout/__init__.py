"""The tables at which a learner plays, and the league that it meets there."""

"""Cards, decks, rules and observation layouts: plain data that imports no Numba."""

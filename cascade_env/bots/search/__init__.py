"""The `search` bot: styles of play, a belief over them and the hidden picks, and playouts."""

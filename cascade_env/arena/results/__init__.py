"""What the arena returns. Each kind gives its rows once, and lays out its tables from them."""

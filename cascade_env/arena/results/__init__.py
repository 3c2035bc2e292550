"""What the arena returns. Each kind of result knows its own tables and charts."""

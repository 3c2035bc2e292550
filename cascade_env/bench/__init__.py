"""Speed and memory measurements, for `cascade bench` and the comparison with other libraries."""

"""t2f against its peers, side by side. `make bench` runs it, and docs/speed.md gives the method."""

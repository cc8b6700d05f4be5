"""The default tracker. tracker.py puts the parts together; docs/tracking.md gives the mathematics."""

"""The default tracker. mixture.py puts the parts together; docs/tracking.md gives the mathematics."""

"""Joining labels to their events by id. join.py is the place to start."""

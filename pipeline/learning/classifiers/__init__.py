"""Trained classifiers: our linear ones, and users' own."""

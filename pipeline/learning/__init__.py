"""Classifiers, and the learners that retrain them each day."""

"""Protocols that compare methods, their scores and their reports."""

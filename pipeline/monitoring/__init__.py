"""Metrics, health and charts."""

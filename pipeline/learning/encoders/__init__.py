"""Text and features as sparse rows."""

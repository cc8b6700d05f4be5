"""Everything between a message and its prediction."""

"""Keep a classifier right while the class mix of its stream changes."""

"""Public collections of dated, labelled stories."""

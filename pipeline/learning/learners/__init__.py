"""Ways to train a classifier on labelled examples."""

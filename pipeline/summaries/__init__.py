"""Each period's true class shares, accuracy and sign to retrain: arrays in, summaries out."""

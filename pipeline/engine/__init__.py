"""process(Events) -> Predictions. No bytes, no Kafka and no clock."""

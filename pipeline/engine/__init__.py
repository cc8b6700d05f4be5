"""(state, messages) -> (state, predictions). No Kafka and no clock."""

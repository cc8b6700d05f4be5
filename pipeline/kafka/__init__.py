"""Everything that talks to Kafka: the Faust driver, topics, clients and local brokers."""

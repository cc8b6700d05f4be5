"""The stated limits. Input past one is refused at once."""

MAX_MESSAGE_BYTES = 1_000_000  # just under Kafka's default, so that any accepted message can be passed on
MAX_NESTING = 100
MAX_NAME_LENGTH = 256  # characters of a stream's or a class's name
MAX_ID_LENGTH = 1_024
MAX_CLASSES = 1_000
MAX_STREAMS = 100_000
MAX_WAITING_BYTES = 2_000_000_000  # of the events that wait for labels, in one process
MAX_EARLY_LABELS = 2_000_000  # that wait for their events, in one lane

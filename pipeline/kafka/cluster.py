"""Where Kafka is, how to sign in to it, and what the topics are called."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from priorflow.pipeline.errors import PriorflowError

SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+):(\d{1,5})")


@dataclass(frozen=True)
class Cluster:
    broker: str = "127.0.0.1:9092"
    prefix: str = "priorflow"
    input_topic: str | None = None
    output_topic: str | None = None
    label_topics: tuple[str, ...] = ()
    partitions: int = 8
    security_protocol: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        for address in self.addresses:
            match = _ADDRESS.fullmatch(address)
            if not match or not 0 < int(match[2]) < 65_536:
                # Whatever stands before an @ may be a password.
                raise PriorflowError(f"--broker {address.rpartition('@')[2]!r} is not of the form HOST:PORT")
        for name in (self.prefix, *self.inputs, self.predictions):
            if not _TOPIC_NAME.fullmatch(name):
                raise PriorflowError(f"{name!r} cannot name a Kafka topic: use up to 200 letters, digits and . _ -")
        if len(set(self.topics)) < len(self.topics):
            raise PriorflowError(
                f"--input-topic, --label-topic and --output-topic must differ from all others: {self.topics}"
            )
        if self.uses_sasl != bool(self.sasl_username) or self.uses_sasl != bool(self.sasl_password):
            raise PriorflowError("SASL needs both --sasl-username and --sasl-password, and a SASL --security-protocol")
        if self.tls_key and not self.tls_cert:
            raise PriorflowError("--tls-key needs the certificate that goes with it, as --tls-cert")

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    @property
    def protocol(self) -> str:
        """A password travels in clear only where that was asked for by name."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username or self.sasl_password:
            return "SASL_SSL"
        return "SSL" if self.tls_ca or self.tls_cert else "PLAINTEXT"

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def events(self) -> str:
        return self.input_topic or f"{self.prefix}.events"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.events, *self.label_topics

    @property
    def predictions(self) -> str:
        return self.output_topic or f"{self.prefix}.predictions"

    @property
    def priors(self) -> str:
        return f"{self.prefix}.priors"

    @property
    def summaries(self) -> str:
        return f"{self.prefix}.summaries"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def by_stream(self) -> str:
        return f"{self.prefix}.by-stream"

    @property
    def priors_changelog(self) -> str:
        return f"{self.prefix}.priors-changelog"

    @property
    def daily_changelog(self) -> str:
        return f"{self.prefix}.daily-changelog"

    @property
    def state_topics(self) -> tuple[str, ...]:
        """These are split alike: partition n of each belongs to the same streams."""
        return self.by_stream, self.priors_changelog, self.daily_changelog

    @property
    def topics(self) -> tuple[str, ...]:
        return *self.inputs, self.predictions, self.priors, self.summaries, self.dead_letters, *self.state_topics

"""librdkafka's settings, and clear errors when Kafka cannot be reached."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.cluster import Cluster

CONNECT_SECONDS = 8


def configuration(cluster: Cluster) -> dict[str, Any]:
    settings = {
        "bootstrap.servers": cluster.broker,
        "client.id": "priorflow",
        "log_level": 0,  # errors are reported once, by us
        "security.protocol": cluster.protocol,
        "sasl.mechanism": cluster.sasl_mechanism if cluster.uses_sasl else None,
        "sasl.username": cluster.sasl_username,
        "sasl.password": cluster.sasl_password,
        "ssl.ca.location": cluster.tls_ca and str(cluster.tls_ca),
        "ssl.certificate.location": cluster.tls_cert and str(cluster.tls_cert),
        "ssl.key.location": cluster.tls_cert and str(cluster.tls_key or cluster.tls_cert),
    }
    return {name: value for name, value in settings.items() if value is not None}


def consumer_configuration(cluster: Cluster) -> dict[str, Any]:
    return configuration(cluster) | {
        "group.id": cluster.prefix,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "check.crcs": True,
        "fetch.queue.backoff.ms": 2,
        "queued.max.messages.kbytes": 8_000,
    }


def connect(cluster: Cluster) -> tuple[AdminClient, ClusterMetadata]:
    """Return a client that has reached the cluster, or say why there is none."""
    errors: list[KafkaError] = []

    def note(error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            errors[:] = [error]

    settings: dict[str, Any] = configuration(cluster) | {"error_cb": note}
    with explained(f"cannot set up a connection to {cluster.broker}"):
        admin = AdminClient(settings)
    deadline = time.monotonic() + CONNECT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(KafkaException):
            return admin, admin.list_topics(timeout=2)
        admin.poll(0)
        if errors and errors[0].code() == KafkaError._AUTHENTICATION:
            raise PriorflowError(
                f"{cluster.broker} refused the user {cluster.sasl_username!r}; check --sasl-username, "
                f"--sasl-password and --sasl-mechanism ({errors[0].str()})"
            )
        if errors and errors[0].code() == KafkaError._SSL:
            raise PriorflowError(
                f"TLS with {cluster.broker} failed; if its certificate is not trusted, "
                f"give the issuer's as --tls-ca ({errors[0].str()})"
            )
    raise PriorflowError(
        f"no Kafka broker answered at {cluster.broker} over {cluster.protocol} within {CONNECT_SECONDS} s; check "
        f"--broker, or start one with `priorflow broker`{f' ({errors[0].str()})' if errors else ''}"
    )


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise PriorflowError(f"{failure}: {error.args[0].str()}") from error


@contextlib.contextmanager
def embedded_cluster() -> Iterator[str]:
    """Yield the address of librdkafka's in-process cluster. It keeps only about 5 MB per partition."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=CONNECT_SECONDS).brokers.values()
    yield f"{broker.host}:{broker.port}"  # it lives as long as `host`


def is_embedded(metadata: ClusterMetadata) -> bool:
    return str(metadata.cluster_id).startswith("mockCluster")

import gc
import secrets
from pathlib import Path

import pytest

from tests.support import needs


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def kafka():
    """The address of a real Apache Kafka."""
    from priorflow.pipeline.kafka.local_kafka import temporary_kafka

    needs("java")
    needs("mvn")
    with temporary_kafka() as address:
        yield address


@pytest.fixture(autouse=True)
def _unfrozen():
    """A command that runs in this process freezes the garbage collector's objects."""
    yield
    gc.unfreeze()


@pytest.fixture
def prefix():
    return f"test-{secrets.token_hex(4)}"

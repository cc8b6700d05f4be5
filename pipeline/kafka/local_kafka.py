"""Apache Kafka for local work: one KRaft node on loopback, fetched by Maven."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from priorflow.pipeline.errors import PriorflowError

KAFKA_VERSION = "4.4.0"
_JAVA_VERSION = 25
_START_SECONDS = 120
_HOW_TO_INSTALL = "install them, as with `apt install openjdk-25-jre-headless maven` or `brew install maven`"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>priorflow</groupId><artifactId>broker</artifactId><version>1</version><packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def prepare(port: int, folder: Path, extra: str = "") -> list[str]:
    """Ready a data folder, and return the command that runs Kafka on it. `extra` overrides the usual properties."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise PriorflowError(f"cannot listen on port {port} ({error.strerror}); choose another with --port") from None
    java = [_java(), "-cp", str(_jars() / "*"), "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    folder.mkdir(parents=True, exist_ok=True)
    properties = folder / "server.properties"
    properties.touch(mode=0o600)  # `extra` may hold passwords
    properties.write_text(_properties(port, folder.resolve() / "log") + extra, encoding="utf-8")
    if not (folder / "log" / "meta.properties").exists():
        cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        formatting = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config", str(properties)]
        _run([*java, "-XX:TieredStopAtLevel=1", *formatting], f"Kafka could not format {folder}")
    show_start = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
    return [*java, "-Xmx1g", show_start, "kafka.Kafka", str(properties)]


def start(port: int, folder: Path, extra: str = "") -> subprocess.Popen[bytes]:
    """Run Kafka in the background, and return once it has started."""
    command, output = prepare(port, folder, extra), folder / "output.txt"
    with output.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while b"Kafka Server started" not in output.read_bytes():
            if process.poll() is not None or time.monotonic() > deadline:
                raise PriorflowError(f"Kafka did not start: {output.read_text(errors='replace')[:1000]}")
            time.sleep(0.1)
    except BaseException:
        process.kill()
        raise
    return process


@contextlib.contextmanager
def temporary_kafka() -> Iterator[str]:
    """Yield the address of a new Apache Kafka, which goes with its data when the block ends."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="priorflow-kafka-") as folder, start(port, Path(folder)) as process:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def _properties(port: int, log: Path) -> str:
    controller = f"127.0.0.1:{free_port()}"
    # A properties file takes JSON's escapes.
    return f"""process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=CLIENT://127.0.0.1:{port},CONTROLLER://{controller}
inter.broker.listener.name=CLIENT
listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs={json.dumps(str(log))[1:-1]}
num.partitions=8
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
"""


def _java() -> str:
    java = shutil.which("java")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not java or not version or int(version[1]) < _JAVA_VERSION:
        found = f"this is Java {version[1]}" if version else "Java is missing"
        raise PriorflowError(
            f"Apache Kafka needs Java {_JAVA_VERSION} or later and Maven, and {found}; {_HOW_TO_INSTALL}"
        )
    return java


def _jars() -> Path:
    jars = platformdirs.user_cache_path("priorflow", ensure_exists=True) / f"kafka-{KAFKA_VERSION}"
    if jars.is_dir():
        return jars
    maven = shutil.which("mvn")
    if not maven:
        raise PriorflowError(
            f"Apache Kafka needs Java {_JAVA_VERSION} and Maven, and Maven is missing; {_HOW_TO_INSTALL}"
        )
    with tempfile.TemporaryDirectory(dir=jars.parent) as name:
        pom, fetched = Path(name, "pom.xml"), Path(name, "jars")
        pom.write_text(_POM)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
        _run([maven, "-q", "-B", "-f", str(pom), goal, f"-DoutputDirectory={fetched}"], "Maven could not fetch Kafka")
        with contextlib.suppress(OSError):  # another process got there first
            fetched.rename(jars)
    return jars


def _run(command: list[str], failure: str) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise PriorflowError(f"{failure}: {result.stdout.strip()[:1000]}")

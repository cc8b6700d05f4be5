"""SASL over TLS, against a local Apache Kafka."""

import json
import subprocess

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from priorflow.pipeline.kafka import local_kafka
from priorflow.pipeline.kafka.local_kafka import free_port
from tests.made_up import lines, scored
from tests.support import Worker, needs, run
from tests.worker.kafka_tools import administer

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The secured listener's address, and the certificate to trust."""
    needs("java")
    needs("mvn")
    folder, (plain, secure, controller) = tmp_path_factory.mktemp("tls"), (free_port() for _ in range(3))
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    # A private CA as people make one, without the extensions that Python's own strict checks would ask for.
    for command in (
        "req -new -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -subj /CN=authority -days 2",
        "req -new -newkey rsa:2048 -nodes -keyout key.pem -out request.pem -subj /CN=localhost",
        "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -extfile names -out own.pem -days 2",
    ):
        subprocess.run([needs("openssl"), *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "store.pem").write_text((folder / "key.pem").read_text() + (folder / "own.pem").read_text())
    modules = "org.apache.kafka.common.security"
    properties = f"""
controller.quorum.voters=1@127.0.0.1:{controller}
listeners=CLIENT://127.0.0.1:{plain},SECURE://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=CLIENT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location={folder / "store.pem"}
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_service="{PASSWORD}";
listener.name.secure.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
"""
    with local_kafka.start(plain, folder, properties) as broker:
        try:
            user = UserScramCredentialUpsertion(
                "service", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
            )
            administer(f"127.0.0.1:{plain}", "alter_user_scram_credentials", [user])
            yield f"127.0.0.1:{secure}", str(folder / "ca.pem")
        finally:
            broker.kill()


@pytest.fixture
def signed_in(secured, monkeypatch):
    settings = {"BROKER": secured[0], "TLS_CA": secured[1], "SASL_USERNAME": "service", "SASL_PASSWORD": PASSWORD}
    for name, value in settings.items():
        monkeypatch.setenv(f"PRIORFLOW_{name}", value)
    return secured[0]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_credentials_set_once_serve_every_command_and_are_never_shown(
    signed_in, prefix, mechanism, monkeypatch, tmp_path
):
    monkeypatch.setenv("PRIORFLOW_SASL_MECHANISM", mechanism)
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(lines(scored(20))))
    with Worker(signed_in, prefix, "--partitions", 1) as worker:
        run("replay", "file", tmp_path / "events.jsonl", "--prefix", prefix)
        tailed = run("tail", "--prefix", prefix, "--count", 20).stdout.splitlines()
        assert [json.loads(line)["id"] for line in tailed] == [f"e{number}" for number in range(20)]
        assert PASSWORD not in worker.log + worker.get("/metrics")[1] + run("worker", "--help").stdout


@pytest.mark.parametrize("command", [["worker", "--http-port", 0], ["tail"]])
def test_a_wrong_password_or_an_untrusted_certificate_is_one_clear_error(signed_in, command, monkeypatch):
    wrong = run(*command, "--sasl-password", "wrong-horse", check=False)
    assert (wrong.returncode, wrong.stderr.count("\n")) == (1, 1)
    assert "refused the user 'service'" in wrong.stderr
    assert "horse" not in wrong.stderr
    monkeypatch.delenv("PRIORFLOW_TLS_CA")
    untrusted = run(*command, check=False)
    assert (untrusted.returncode, untrusted.stderr.count("\n")) == (1, 1)
    assert "--tls-ca" in untrusted.stderr

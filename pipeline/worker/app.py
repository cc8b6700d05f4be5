"""The Faust app: its two tables, its agent, and a session for each assignment of partitions."""

import asyncio
import gc
import ssl
from collections.abc import AsyncIterable
from typing import Any, cast

import faust
from faust.tables.manager import TableManager
from faust.types import TP

from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.worker.context import Context, Job
from priorflow.pipeline.worker.outputs import Outputs
from priorflow.pipeline.worker.session import Fetch, Session
from priorflow.pipeline.worker.tables import BatchTable
from priorflow.pipeline.worker.transport import BatchConsumer, BatchProducer, BatchTransport

_DRAIN_SECONDS = 8  # within the ten that `docker stop` allows


class _Tables(TableManager):
    async def on_start(self) -> None:
        await self._update_channels()

    async def on_rebalance(self, *arguments: Any, **options: Any) -> None:
        """The session reads the changelogs, in batches; Faust's own recovery takes them a record at a time."""


class PriorflowApp(faust.App):
    def __init__(self, job: Job) -> None:
        cluster, embedded = job.topics.cluster, job.topics.embedded
        super().__init__(
            cluster.prefix,
            broker=[f"kafka://{address}" for address in cluster.addresses],
            broker_credentials=_credentials(cluster),
            broker_client_id="priorflow",
            broker_session_timeout=4 if embedded else 10,  # the embedded cluster waits this long at every rebalance
            broker_heartbeat_interval=1,
            broker_max_poll_records=None,
            consumer_max_fetch_size=1 << 20,
            consumer_metadata_max_age_ms=10_000,  # how soon new partitions are read
            producer_request_timeout=120,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            TableManager=_Tables,
            Table=BatchTable,
        )
        self._job = job
        self._priors, self._daily = (
            cast(BatchTable, self.Table(name, changelog_topic=self.topic(changelog, value_serializer="raw")))
            for name, changelog in (("priors", cluster.priors_changelog), ("daily", cluster.daily_changelog))
        )
        self.topics.add(self.topic(cluster.events, cluster.by_stream, value_serializer="raw"))
        self._fetches = self.channel()
        self.agent(self._fetches, name="transfer_estimation")(_hand_to_stages)
        self.on_partitions_assigned.connect(self._begin_session)
        self.on_partitions_revoked.connect(self._end_session)
        self.session: Session | None = None
        self._running: asyncio.Task[None] | None = None
        self._homes: set[int] = set()
        self._draining = False

    def check(self) -> None:
        """Raise whatever has stopped the session or Faust."""
        if self._running and self._running.done() and not self._running.cancelled():
            self._running.result()
        if self.crashed:
            raise self.crash_reason or RuntimeError("Faust stopped")

    async def drain(self) -> None:
        self._draining = True
        await self._end_session()

    async def _begin_session(self, app: faust.App, /, *arguments: Any, **signal: Any) -> None:
        assigned: set[TP] = arguments[0]
        await self._end_session()
        self.check()
        homes = {partition.partition for partition in assigned if partition.topic == self._job.topics.cluster.by_stream}
        for partition in self._homes - homes:
            self._job.monitor.forget(partition)
        self._homes = homes
        self.flow_control.resume()
        if not self._draining:
            self.session = self._running = None
            gc.collect()  # or the old session's state would stay beside the new one's
            outputs = Outputs(cast(BatchProducer, self.producer), self._job.topics, self._job.monitor)
            context = Context(self._job, cast(BatchConsumer, self.consumer), outputs, self._priors, self._daily)
            self.session = Session(context, assigned, self._to_agent)
            self._running = asyncio.create_task(self.session.run())

    async def _end_session(self, *signal: Any, **more: Any) -> None:
        """Save if that can be done soon. If not, the next owner repeats the work from the last checkpoint."""
        if self.session and self._running and not self._running.done():
            self.session.finish()
            if self.session.ready:
                await asyncio.wait([self._running], timeout=_DRAIN_SECONDS)
            self._running.cancel()
            await asyncio.wait([self._running])

    def on_rebalance_return(self) -> None:
        super().on_rebalance_return()
        self.on_rebalance_end()  # Faust's recovery would have said so

    async def _to_agent(self, fetch: Fetch) -> None:
        await self._fetches.put(cast(Any, fetch))

    def _new_transport(self) -> BatchTransport:
        return BatchTransport(self.conf.broker_consumer, self, loop=self.loop)

    _new_producer_transport = _new_transport

    def _create_directories(self) -> None:
        """A worker needs no disk."""


async def _hand_to_stages(fetches: AsyncIterable[Fetch]) -> None:
    async for fetch in fetches:
        fetch.hand_over()


def _credentials(cluster: Cluster) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = None
    if cluster.uses_tls:
        context = ssl.create_default_context(cafile=cluster.tls_ca)
        if cluster.tls_cert:
            context.load_cert_chain(cluster.tls_cert, cluster.tls_key)
    if cluster.uses_sasl:  # without a context of their own, Faust would send these in clear
        return faust.SASLCredentials(
            username=cluster.sasl_username,
            password=cluster.sasl_password,
            mechanism=cluster.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None

"""TRAIN on Kafka: its job for the learning service, and a single step of it for when no learner runs."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from pehra.decisions.rule_grades import RuleGrades
from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Job
from pehra.kafka.publish import publish_records
from pehra.kafka.reader import Reader
from pehra.kafka.rebuild import Rebuilder
from pehra.kafka.task import transaction_of
from pehra.messages import wire
from pehra.model.basis import Basis
from pehra.model.grades import Grades
from pehra.model.learner import LearnerState
from pehra.monitor.monitor import Monitor
from pehra.service import decoding, stored
from pehra.stages.commands import Inbox
from pehra.stages.erasures import Erased
from pehra.stages.fold import Stream
from pehra.stages.train import Train, TrainInput


def train_job(cluster: Cluster, inbox: Inbox) -> Job:
    settings = cluster.settings

    def train(partition: int, offset: int) -> Train:
        return Train(settings, Basis(settings.signals, settings.aggregates), inbox, settings.kafka.partitions)

    def saved(reader: Reader, partition: int) -> Iterator[Any]:
        for value in reader.latest(cluster.name(Stream.TRAINER)).values():
            yield wire.decode(value, LearnerState | Grades | RuleGrades | Erased)
        yield from stored.reputation_updates(cluster, reader)

    return Job("train", Stream.EXAMPLES, partial(decoding.internal, TrainInput), train, saved, partitions=1)


def obey_queued_commands(cluster: Cluster) -> None:
    """Restore TRAIN in this process, and step it once with no examples. No learner may be running."""
    with cluster.reader("learn") as reader:
        checkpoints = stored.Checkpoints(cluster, reader)
        job = train_job(cluster, stored.inbox(cluster, checkpoints.trainer))
        task = Rebuilder(cluster, reader, Monitor(cluster.settings), checkpoints.latest).task(job, 0)
    task.advance([], time.time_ns() // 1_000_000)
    if task.outbox:
        publish_records(cluster, transaction_of([task], writer=""))

"""The server alone, on the embedded cluster. No scorer runs, so a test writes any score that it wants."""

from contextlib import ExitStack

import pytest

from pehra.kafka.cluster import Cluster, embedded_cluster
from pehra.settings import Settings
from tests.support.deployment import Deployment
from tests.support.http import replica


@pytest.fixture
def topics(tmp_path):
    with embedded_cluster() as bootstrap:
        yield Deployment(bootstrap, "", tmp_path)


@pytest.fixture
def start(topics):
    """Starts a replica with these settings, and returns its address."""
    with ExitStack() as stack:

        def start(api=(), **sections):
            api = {"port": 0, "deadline": "5ms", **dict(api)}
            cluster = Cluster(
                Settings(kafka={"bootstrap": topics.bootstrap}, api=api, **sections), embedded=True
            )
            cluster.prepare()
            return stack.enter_context(replica(cluster))

        yield start

"""`pehra topics`: what to ask for on a cluster where Pehra may not create topics."""

import json
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pehra.cli.options import Bootstrap, Config, Prefix, Shadow, kafka_settings

if TYPE_CHECKING:
    from pehra.kafka.cluster import Cluster
    from pehra.service.rights import Grant


def topics(
    principal: Annotated[str, Option(help="Who Pehra signs in as.")] = "User:pehra",
    as_json: Annotated[bool, Option("--json", help="Print JSON, not a shell script.")] = False,
    managed: Annotated[
        bool, Option("--managed", help="Leave out the tuning that Confluent Cloud and MSK Serverless refuse.")
    ] = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
    shadow: Shadow = None,
) -> None:
    """Print the topics, their settings and the least ACLs that Pehra needs. It does not connect."""
    from pehra.kafka.cluster import Cluster
    from pehra.kafka.provision import portable
    from pehra.service.rights import grants

    cluster = Cluster(kafka_settings(config, bootstrap, prefix, shadow))
    if managed:
        cluster.topics = {s: t._replace(config=portable(t.config)) for s, t in cluster.topics.items()}
    if as_json:
        planned = [topic._asdict() for topic in cluster.topics.values()]
        acls = [{"principal": principal, **grant._asdict()} for grant in grants(cluster)]
        print(json.dumps({"topics": planned, "acls": acls}, indent=2))
    else:
        print("\n".join(_script(cluster, grants(cluster), principal, managed)))


def _script(cluster: "Cluster", grants: list["Grant"], principal: str, managed: bool) -> Iterator[str]:
    where = f'--bootstrap-server {shlex.quote(cluster.settings.kafka.bootstrap)} "$@"'
    yield "#!/bin/sh -e\n# Arguments, such as --command-config admin.properties, go to each command."
    yield "# On a trial cluster of fewer than three brokers, set REPLICAS.\nreplicas=${REPLICAS:-3}\n"
    in_sync = [] if managed else ['--config "min.insync.replicas=$((replicas < 3 ? 1 : 2))"']
    for name, partitions, config, _ in cluster.topics.values():
        yield _command(
            f"kafka-topics.sh {where} --create --if-not-exists",
            f'--topic {name} --partitions {partitions} --replication-factor "$replicas"',
            *in_sync,
            *(f"--config {key}={value}" for key, value in config.items()),
        )
    for resource, names, operations, pattern in grants:
        yield _command(
            f"kafka-acls.sh {where} --add --allow-principal {shlex.quote(principal)}",
            " ".join(f"--operation {name}" for name in operations) + f" --resource-pattern-type {pattern}",
            *(f"--{resource} {name}" for name in names),
        )


def _command(*lines: str) -> str:
    return " \\\n  ".join(lines) + "\n"

"""The operator's commands: sending each one, and waiting until it has taken effect."""

import re
import time
from collections.abc import Callable, Iterable

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages.internal import Blocking, Erase, Suspects
from pehra.model.versions import Snapshot, split
from pehra.service.stored import Checkpoints
from pehra.settings import Settings
from pehra.stages.commands import Pause
from pehra.stages.fold import Send, Stream
from pehra.stages.hops import READ_FROM

_PATIENCE_S = 60.0
_LOOK_EVERY_S = 0.1


class Control:
    """A command returns False if it is only queued, because the service that must obey it is not running."""

    def __init__(self, settings: Settings) -> None:
        self.cluster = Cluster(settings)
        topic = self.cluster.name(Stream.CONTROL)
        if topic not in self.cluster.existing_topics():
            options = "--prefix and --shadow" if settings.kafka.shadow else "--prefix"
            raise PehraError(f"Pehra has never run here: there is no topic {topic}. Check {options}.")

    def running(self, service: str) -> bool:
        return bool(self.cluster.members(service))

    def pause(self, on: bool) -> bool:
        return self._command_trainer([Send(Stream.CONTROL, Pause(on), key="pause")])

    def adopt(self, snapshot: Snapshot, origin: str) -> bool:
        return self._command_trainer(
            Send(Stream.CONTROL, p, key=f"adopt/{p.index}") for p in split(snapshot, origin)
        )

    def decide_on_suspects(self, release: bool) -> bool:
        """TRAIN passes the decision on through the ledger, so every JOIN must get that far too."""
        if not self._command_trainer([Send(Stream.CONTROL, Suspects(release), key="suspects")]):
            return False
        return self._await_end(Stream.LEDGER, "learn")

    def erase(self, address: int) -> bool:
        """Every partition is told, because other parties' profiles may mention the address."""
        services = dict.fromkeys(READ_FROM.values(), "score") | {Stream.EXAMPLES: "learn"}
        widths = {source: self.cluster.topics[source].partitions for source in services}
        publish(
            self.cluster,
            (Send(source, Erase(address), p) for source in widths for p in range(widths[source])),
        )
        return all(self._await_end(source, service) for source, service in services.items())

    def shadows(self) -> list[str]:
        pattern = re.escape(self.cluster.settings.kafka.own()) + rf"\.shadow\.([\w-]+)\.{Stream.CONTROL}"
        return [found[1] for name in self.cluster.existing_topics() if (found := re.fullmatch(pattern, name))]

    def _await_end(self, source: Stream, service: str) -> bool:
        """Wait until the stage has committed all that its input holds now."""
        topic = self.cluster.topics[source]
        with self.cluster.reader("learn") as reader:
            ends = [reader.bounds(topic.name, partition)[1] for partition in range(topic.partitions)]

        def passed(checkpoints: Checkpoints) -> bool:
            tasks = (checkpoints.of(source, partition) for partition in range(len(ends)))
            return all(task and task.offset >= end for task, end in zip(tasks, ends, strict=True))

        return self._await(passed, service)

    def switch_blocking(self, on: bool) -> None:
        """Returns once scorers can read the switch, which a dead learner's open transaction can delay."""
        offset = publish(self.cluster, [Send(Stream.MODEL, Blocking(on), key="blocking")])
        with self.cluster.reader("score") as reader:
            next(reader.read(self.cluster.name(Stream.MODEL), start=offset), None)

    def _command_trainer(self, sends: Iterable[Send]) -> bool:
        offset = publish(self.cluster, sends)
        return self._await(lambda checkpoints: checkpoints.trainer.next_command > offset)

    def _await(self, done: Callable[[Checkpoints], bool], service: str = "learn") -> bool:
        with self.cluster.reader("learn") as reader:
            checkpoints, deadline_s = Checkpoints(self.cluster, reader), time.monotonic() + _PATIENCE_S
            while not done(checkpoints):
                if not self.running(service):
                    return False
                if time.monotonic() > deadline_s:
                    raise PehraError(
                        f"It is queued, but `pehra {service}` has not obeyed it in {_PATIENCE_S:g} s. "
                        "It will once it has restored its state; see its log."
                    )
                checkpoints.refresh(_LOOK_EVERY_S)
        return True

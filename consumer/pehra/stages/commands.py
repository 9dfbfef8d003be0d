"""What an operator can ask of the trainer."""

from msgspec import Struct

from pehra.messages.internal import Suspects
from pehra.model.versions import Part, Snapshot, assemble


class Pause(Struct, frozen=True, tag="pause"):
    on: bool


class Adopt(Struct, frozen=True):
    """Go on from this snapshot. It arrives as parts, whose name says where it came from."""

    snapshot: Snapshot
    origin: str


Sent = Pause | Suspects | Part
Command = Pause | Suspects | Adopt


class Inbox:
    """The latest command of each kind, with its offset in the control topic."""

    def __init__(self) -> None:
        self._latest: dict[type, tuple[int, Command]] = {}
        self._parts: list[Part] = []

    def receive(self, offset: int, message: Sent) -> None:
        if not isinstance(message, Part):
            self._latest[type(message)] = offset, message
            return
        self._parts = [*(p for p in self._parts[: message.index] if p.name == message.name), message]
        if len(self._parts) == message.count:
            parts, self._parts = self._parts, []
            self._latest[Adopt] = offset, Adopt(assemble(parts), message.name)

    def since(self, offset: int) -> list[tuple[int, Command]]:
        return sorted((entry for entry in self._latest.values() if entry[0] >= offset), key=lambda e: e[0])

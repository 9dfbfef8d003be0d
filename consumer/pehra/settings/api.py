"""Where `pehra serve` listens, and what it answers when a score is slow."""

from typing import Literal

from pydantic import SecretStr

from pehra.settings.section import Duration, Section, setting


class Api(Section):
    host: str = setting("127.0.0.1", "The address that `pehra serve` listens on.", min_length=1)
    port: int = setting(8080, "Its port. 0 takes any that is free.", ge=0, le=65535)
    token: SecretStr | None = setting(
        None, "The bearer token that callers must send. Required on any address but loopback.", min_length=1
    )
    deadline_ms: Duration = setting("250ms", "How long a request waits for its score.", alias="deadline")
    fallback: Literal["allow", "review", "block"] = setting("allow", "The action when the deadline passes.")

"""Where metrics and health are served."""

from pehra.settings.section import Section, setting


class Metrics(Section):
    host: str = setting("127.0.0.1", "The address that serves metrics and health.")
    port: int | None = setting(
        None,
        "Its port. Default: 9464 for score, 9465 for learn, 9466 for demo, 9467 for serve.",
        ge=0,
        le=65535,
    )

"""`pehra demo`: the simulator, a scorer, a learner and the HTTP API in one process."""

import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pehra.cli.options import Config, MetricsPort, Prefix
from pehra.settings import Settings, load_settings
from pehra.settings.input import Input

_BLOCKING = {"enabled": True, "explore_rupees_per_day": 20_000}
_DEADLINE = "5s"  # A request queues behind hours of simulated traffic, in the same process.


def demo(
    seconds: Annotated[float, Option(min=1, max=86_400, help="How long the traffic plays.")] = 60,
    bootstrap: Annotated[str | None, Option(help="Use these brokers, not an embedded cluster.")] = None,
    seed: Annotated[int, Option(min=0, help="Another seed gives other traffic.")] = 0,
    report: Annotated[Path, Option(help="Where the closing report goes.")] = Path("pehra-demo.html"),
    port: Annotated[
        int | None, Option(help="The port of the HTTP API.", show_default="8080, or any that is free")
    ] = None,
    config: Config = None,
    prefix: Prefix = None,
    metrics_port: MetricsPort = None,
) -> None:
    """Watch the model follow a fraud ring that changes its ways. Needs no Docker or Java."""
    from pehra.api.server import bind, url_of
    from pehra.cli.demo.loop import closed_loop
    from pehra.cli.demo.screen import Screen
    from pehra.kafka.cluster import embedded_cluster
    from pehra.replay.outputs import check_outputs

    check_outputs({"--report": report}, [config])
    api = {"port": port, "deadline": _DEADLINE}
    given = load_settings(config, {"metrics": {"port": metrics_port}, "blocking": _BLOCKING, "api": api})
    screen = Screen()
    with ExitStack() as stack:
        kafka: dict[str, Any] = {"bootstrap": bootstrap, "prefix": prefix or f"demo-{secrets.token_hex(3)}."}
        if not bootstrap:
            kafka |= {"bootstrap": stack.enter_context(embedded_cluster()), "client": {}, "partitions": 1}
        settings = _for_the_simulator(given, kafka, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        listener = stack.enter_context(bind(settings.api, or_any_port=port is None))
        with screen.busy("Starting. The first start on a machine compiles for about half a minute"):
            loop = stack.enter_context(closed_loop(settings, seed, listener, embedded=not bootstrap))
        screen.introduce(url_of(listener), loop.metrics_url, settings.kafka.prefix if bootstrap else None)
        screen.follow(loop.story, loop.play(seconds))
    screen.summarise(loop.story)
    with screen.busy("Writing the report"):
        loop.story.write_report(report)
    screen.say(f"Wrote {report}: a backtest of the same traffic, as `pehra replay --report` makes of yours.")


def _for_the_simulator(settings: Settings, kafka: dict[str, Any], folder: Path) -> Settings:
    """Drops the user's [input] settings, which would misread the simulator's messages."""
    own = {"kafka": settings.kafka.model_copy(update=kafka), "input": Input(), "state_dir": folder}
    return settings.model_copy(update=own)

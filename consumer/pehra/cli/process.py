"""The life of a `pehra score` or `pehra learn` process: start-up, running and a clean stop."""

import gc
import logging
import os
import signal
import time
from threading import Event, Thread

from pehra.cli.options import moment_ms
from pehra.settings import Settings

_GRACE_S = 8.0
"""How long a stop may take. Docker kills after 10 s."""

log = logging.getLogger(__name__)


def run_service(name: str, settings: Settings, start: str | None) -> None:
    stop, from_ms = stop_on_signal(), moment_ms("--from", start, settings) if start else None

    from pehra.kafka.clients import patiently
    from pehra.kafka.cluster import Cluster
    from pehra.kafka.runner import Runner
    from pehra.kafka.start import skip_history
    from pehra.kafka.topics import role
    from pehra.monitor.http import serving
    from pehra.monitor.logs import start_logging
    from pehra.monitor.monitor import Monitor
    from pehra.replay.precompile import precompile
    from pehra.service.learning import Learning
    from pehra.service.scoring import Scoring
    from pehra.stages.fold import Stream

    service, usual_port = (Scoring, 9464) if name == "score" else (Learning, 9465)
    start_logging()
    cluster, monitor = Cluster(settings), Monitor(settings)
    cluster.prepare()
    with serving(monitor, settings.metrics, usual_port):
        precompile(settings, learning=service is Learning)
        if not (running := patiently(lambda: service(cluster, monitor), stop)):
            return
        if not running.settings.secret:
            log.warning("This deployment began with no key, so whoever reads its topics can test an address")
        if from_ms is not None:
            for job in running.jobs:
                if role(job.source) in (Stream.TRANSACTIONS, Stream.LABELS):
                    skip_history(cluster, name, job.source, from_ms)
        quieten_collector()
        Runner(running, stop).run()


def quieten_collector() -> None:
    """Exempt start-up's objects from garbage collection, which would pause work to walk them all."""
    gc.freeze()


def stop_on_signal() -> Event:
    """Listens on a thread, because Python runs no handler while a call waits for a broker that is down."""
    stop, (read_end, write_end) = Event(), os.pipe()

    def listen() -> None:
        os.read(read_end, 1)
        stop.set()
        time.sleep(_GRACE_S)
        log.warning("Stopping now. The next start will redo what is not committed.")
        os._exit(0)

    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    Thread(target=listen, name="signals", daemon=True).start()
    return stop

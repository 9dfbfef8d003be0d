"""What the fork server does once, on import, for all of its children."""

import pehra.cli
import pehra.monitor.http
import pehra.service.learning
import pehra.service.scoring  # noqa: F401
import tests.support.audit
import tests.support.broker
import tests.support.trial  # noqa: F401 (each child imports its parent's main module again)
from pehra.replay.precompile import precompile
from pehra.settings import Settings

precompile(Settings(), learning=True)

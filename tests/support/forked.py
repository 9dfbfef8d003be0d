"""Faulty processes that start at once, forked from a server that has loaded Pehra and its kernels."""

import multiprocessing
import os
import runpy
import sys
from threading import Lock

from tests.support.wait import wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preload"])
_CHILDREN = Lock()
"""Starting a process polls all the others, and two threads that poll one can lose its exit code."""


class Forked:
    """Stands in for the `Popen` of `python -m MODULE ARGUMENTS`."""

    def __init__(self, command, env, stdout, stderr):
        self._process = _CONTEXT.Process(target=_run, args=(command[2:], env, stdout.name), daemon=True)
        with _CHILDREN:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _CHILDREN:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout):
        wait_until(lambda: self.poll() is not None, "the process to end", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(arguments, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    sys.modules.pop(arguments[0], None)  # it reads the environment on import
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__")

"""The two places where the test broker can run: a container, or a JVM on this machine."""

import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import docker
from platformdirs import user_cache_path
from testcontainers.core.container import DockerContainer

KAFKA_VERSION = "4.2.2"  # 4.3.0 to 4.4.0 can lose a commit as they stop: see docs/guarantees.md
CLUSTER_ID = "pehra-test-cluster-00A"
HEAP = "-Xmx768m"
STOP_TIMEOUT_S = 60

# The pipe on standard input closes when its owner dies, however it dies. The watcher then kills the
# process group, which holds only itself and the command.
DIE_WITH_PARENT = ["sh", "-c", 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"', "sh"]


class BrokerUnavailable(Exception):
    """This machine has no way to run a broker."""


def choose_host():
    if docker_runs():
        return ContainerHost
    require_jvm("A Kafka broker needs a running Docker engine, or")
    return JvmHost


def require_jvm(need="Several brokers, or one with a plug-in, need"):
    if not (shutil.which("java") and shutil.which("mvn")):
        raise BrokerUnavailable(f"{need} Java 17+ and Maven")


class JvmHost:
    bind_address = "127.0.0.1"

    def __init__(self, config, ports):
        self._config = config
        self._log = config.with_name("broker.log")
        self._process = None
        # The quick compiler alone starts sooner, and leaves the cores to the code under test.
        self._java = ["java", HEAP, "-XX:TieredStopAtLevel=1", "-cp", _jars() / "*"]
        self._java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        _run(*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", config)

    @staticmethod
    def data_folder(folder):
        return folder / "data"

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*DIE_WITH_PARENT, *self._java, "kafka.Kafka", self._config],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def running(self):
        return self._process is not None and self._process.poll() is None

    def signal(self, number):
        self._process.send_signal(number)

    def end(self, signal_number):
        self.signal(signal_number)
        self._process.wait(STOP_TIMEOUT_S)
        self._process.stdin.close()

    def log(self):
        return self._log.read_text()

    def remove(self):
        if self._process:
            self.end(signal.SIGKILL)


class ContainerHost:
    """Testcontainers' reaper removes the container if this process dies."""

    bind_address = "0.0.0.0"  # Inside the container; the ports are published on loopback only.

    def __init__(self, config, ports):
        script = (
            f"/opt/kafka/bin/kafka-storage.sh format --ignore-formatted -t {CLUSTER_ID} -c {config}"
            f" && exec /opt/kafka/bin/kafka-server-start.sh {config}"
        )
        config.parent.chmod(0o755)  # The image runs as a user of its own.
        self._created = None
        self._container = (
            DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
            .with_env("KAFKA_HEAP_OPTS", HEAP)
            .with_volume_mapping(str(config.parent), str(config.parent))
            .with_command(["sh", "-c", script])
        )
        for port in ports:
            self._container.with_bind_ports(port, ("127.0.0.1", port))

    @staticmethod
    def data_folder(folder):
        return "/tmp/kafka-data"

    def start(self):
        if self._created:
            self._created.start()
        else:
            self._created = self._container.start().get_wrapped_container()

    def running(self):
        self._created.reload()
        return self._created.status != "exited"

    def end(self, signal_number):
        if self.running():
            self._created.kill(signal_number.name)
            self._created.wait(timeout=STOP_TIMEOUT_S)

    def log(self):
        return self._created.logs().decode()

    def remove(self):
        if self._created:
            self._container.stop()


def docker_runs():
    with suppress(docker.errors.DockerException, OSError):
        return docker.from_env(timeout=5).ping()
    return False


def _jars():
    """The folder of Kafka's jars, which Maven fills on first use."""
    cache = user_cache_path("pehra", ensure_exists=True)
    jars = cache / f"kafka-{KAFKA_VERSION}"
    if not jars.exists():
        with tempfile.TemporaryDirectory(dir=cache) as staging:
            copies = Path(staging, "jars")
            pom = Path(__file__).with_name("broker_pom.xml")
            options = [f"-Dkafka.version={KAFKA_VERSION}", f"-DoutputDirectory={copies}"]
            _run("mvn", "--batch-mode", "--quiet", "--file", pom, *options, "dependency:copy-dependencies")
            with suppress(OSError):  # Another test process got there first.
                copies.rename(jars)
    return jars


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

"""Spark as separate processes on loopback: a standalone cluster, and spark-submit."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

from tests.support.services import HOST, free_ports

ROOT = Path(__file__).resolve().parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
SUBMIT = SPARK_HOME / "bin" / "spark-submit"
# Spark speculates only on another host, and to it these are two.
WORKER_HOSTS = (HOST, "localhost")


def environment(**variables):
    python = {"PYSPARK_PYTHON": sys.executable, "PYSPARK_DRIVER_PYTHON": sys.executable}
    return os.environ | python | {"SPARK_HOME": str(SPARK_HOME)} | variables


def settings(conf):
    return [word for key, value in conf.items() for word in ("--conf", f"{key}={value}")]


def run(*command, cwd, env=None, timeout=600):
    """Runs a command that must succeed."""
    words = list(map(str, command))
    result = subprocess.run(
        words,
        cwd=cwd,
        env=env or environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"{words}\n{result.stdout[-3000:]}\n{result.stderr[-6000:]}"
    return result


def submit(master, *arguments, cwd, conf=None, env=None):
    conf = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": 2, **(conf or {})}
    return run(SUBMIT, "--master", master, *settings(conf), *arguments, cwd=cwd, env=env)


class Daemon:
    """A server, which logs to a file and is stopped when its `with` block ends."""

    def __init__(self, command, log, env=None):
        self.log = log
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                list(map(str, command)),
                cwd=log.parent,
                env=env or environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()  # gently first, so that a worker takes its executors along
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, is_ready, seconds=120):
        deadline = time.monotonic() + seconds
        while not is_ready():
            is_hopeless = self._process.poll() is not None or time.monotonic() > deadline
            assert not is_hopeless, f"{self.log.stem} did not start:\n{self.output[-3000:]}"
            time.sleep(0.3)

    def wait_for_port(self, port):
        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        self.wait_until(is_listening)


@contextmanager
def standalone(directory):
    """A master and two workers of one core each. Gives the master's URL."""
    port, master_ui, *worker_uis = free_ports(4)
    url = f"spark://{HOST}:{port}"
    launch = SPARK_HOME / "bin" / "spark-class"
    env = environment(
        SPARK_DAEMON_MEMORY="512m", SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false"
    )
    with ExitStack() as stack:
        command = [launch, "org.apache.spark.deploy.master.Master"]
        command += ["--host", HOST, "--port", port, "--webui-port", master_ui]
        master = stack.enter_context(Daemon(command, directory / "master.log", env))
        master.wait_for_port(port)
        for host, ui in zip(WORKER_HOSTS, worker_uis, strict=True):
            command = [launch, "org.apache.spark.deploy.worker.Worker", url]
            command += ["--host", host, "--webui-port", ui, "--cores", 1, "--memory", "1g"]
            command += ["--work-dir", directory / f"worker-{host}"]
            stack.enter_context(Daemon(command, directory / f"worker-{host}.log", env))
        master.wait_until(lambda: master.output.count("Registering worker") >= len(WORKER_HOSTS))
        yield url

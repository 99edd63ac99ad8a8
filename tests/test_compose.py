"""docker-compose.yml, with no Docker engine: as Compose reads it, and run as local processes."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.cluster import ROOT, Daemon, environment, run
from tests.support.needs import missing
from tests.support.services import HOST, free_ports

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def require(program):
    if not shutil.which(program):
        missing(f"{program} is not on PATH: run `make services`")


@pytest.fixture(scope="module")
def services():
    require("docker-compose")
    config = run("docker-compose", "config", "--format", "json", cwd=ROOT)
    assert not config.stderr  # its warnings
    return json.loads(config.stdout)["services"]


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_images_are_pinned(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    assert set(re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE)) == {"${BASE}"}
    images += re.findall(r"^ARG BASE=(\S+)", DOCKERFILE, re.MULTILINE)
    assert len(images) == 2
    for image in images:
        assert re.search(r":\d+\.\d+", image), image


def test_the_dockerfile_copies_what_the_build_context_holds():
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    copied = set(" ".join(lines).split())
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert not [name for name in copied if not (ROOT / name).exists()]


@pytest.mark.slow
@pytest.mark.spark
def test_the_services_work_together_as_local_processes(services, tmp_path):
    require("weed")
    # Containers have their own ports, so here even SeaweedFS's defaults must be moved.
    flags = ["s3.port.grpc"]
    flags += [f"{s}.port{kind}" for s in ("master", "volume", "filer") for kind in ("", ".grpc")]
    ports = iter(free_ports(3 + len(flags)))
    moved = {port: str(next(ports)) for port in ("7077", "8080", "8333")}
    weed_flags = [f"-{flag}={next(ports)}" for flag in flags] + ["-volume.minFreeSpace=0"]

    def localize(name, words):
        """Changes hosts, ports and directories, and nothing else."""
        host = rf"(^|//|-ip=|')(?:{'|'.join(services)})(?=$|:\d|')|(=)0\.0\.0\.0"
        for word in words:
            word = re.sub(host, rf"\g<1>\g<2>{HOST}", word)
            word = re.sub(rf"\b({'|'.join(moved)})\b", lambda port: moved[port[0]], word)
            yield re.sub(r"(^|=)/(data|tmp)\b", rf"\1{tmp_path / name}", word)

    def variables(name):
        given = services[name]["environment"]
        return environment(**dict(zip(given, localize(name, given.values()), strict=True)))

    def start(name, before=(), after=()):
        (tmp_path / name).mkdir()
        command = [*before, *localize(name, services[name]["command"]), *after]
        return stack.enter_context(Daemon(command, tmp_path / name / "log", variables(name)))

    for folder in ("jobs", "examples"):  # as in the image
        shutil.copytree(ROOT / folder, tmp_path / folder)
    assert set(services) == {"s3", "master", "worker-1", "worker-2", "convert"}
    with ExitStack() as stack:
        start("s3", ["weed"], weed_flags)
        master = start("master")
        check = list(localize("master", services["master"]["healthcheck"]["test"][1:]))
        master.wait_until(lambda: subprocess.run(check, capture_output=True).returncode == 0)
        start("worker-1")
        start("worker-2")
        command = localize("convert", services["convert"]["command"])
        result = run(*command, cwd=tmp_path, env=variables("convert"))
        assert master.output.count("Registering worker") == 2

    assert "Engine: kernel" in result.stdout
    assert "Read 1,000 records from s3://demo/records" in result.stdout

from contextlib import ExitStack

import pytest

from tests.node.peers import HOST, Archive, system_program
from tomolens.service.node.routes import Destination, Route
from tomolens.service.node.server import Node, run_node
from tomolens.tasks.upscale import Upscale


@pytest.fixture
def archive():
    archive = Archive()
    yield archive
    archive.stop()


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def node(spool, archive):
    """Starts a node in this process, in place of the last one, and returns its port."""
    with ExitStack() as stack:

        def start(job=None, to=None, routes=None, quiet_seconds=1, **settings):
            stack.close()
            route = Route(job or Upscale(("bicubic",)), to or Destination("PACS", HOST, archive.port))
            settings = Node(routes or {"TOMOLENS": route}, spool, 0, quiet_seconds=quiet_seconds, **settings)
            return stack.enter_context(run_node(settings))

        yield start


@pytest.fixture
def program():
    return lambda name: system_program(name) or pytest.skip(f"needs {name}")

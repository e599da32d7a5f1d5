import shutil
import subprocess

import pytest


@pytest.fixture
def program():
    """Runs an external checker and gives its exit status and output; skips where it is absent."""

    def run(name, *arguments):
        if not shutil.which(name):
            pytest.skip(f"needs {name}")
        done = subprocess.run([name, *map(str, arguments)], capture_output=True, encoding="latin-1")
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def dicom_errors(program):
    """The errors that dciodvfy finds in a file, which DCMTK must be able to parse."""

    def errors(path):
        assert program("dcmdump", path)[0] == 0
        return {line for line in program("dciodvfy", path)[1].splitlines() if "Error" in line}

    return errors

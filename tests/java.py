"""Unpacks and compiles the Java programs that tests and benchmarks run."""

import os
import subprocess
import tarfile

from turnfold.local.errors import LocalError
from turnfold.local.java import cached, fetched, java


def unpacked(coordinate, classifier):
    """The contents of an artifact that is packaged as tar.gz."""
    group, artifact, version = coordinate.split(":")

    def fetch(maven, folder):
        component = maven.project(group, artifact).at_version(version)
        with tarfile.open(component.artifact(classifier, "tar.gz").resolve()) as archive:
            archive.extractall(folder, filter="data")

    return fetched((coordinate,), fetch, None)


def compiled(source, jars):
    """Compiles one Java file against a classpath, and returns the classpath that runs it."""
    javac = java().resolve().with_name("javac")
    if not javac.exists():
        raise LocalError(f"{source.name} needs javac, and {java()} has none beside it; install a full JDK")

    def fill(folder):
        command = [javac, "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d", folder]
        done = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        if done.returncode:
            raise LocalError(f"{source} does not compile: {done.stderr}")

    identity = f"{javac} {jars} {source.read_text(encoding='utf-8')}"
    return f"{cached(source.stem, identity, fill)}{os.pathsep}{jars}"

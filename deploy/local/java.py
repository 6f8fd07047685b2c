"""Finds Java, and fetches jars from Maven Central into the user's cache."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from turnfold.local.errors import LocalError

if TYPE_CHECKING:
    from jgo.maven import MavenContext

JAVA_VERSION_MIN = 17
# For servers that live for minutes on a few cores: no optimising compiler, no collector threads.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")

Progress = Callable[[str], None]


@functools.cache
def java(progress: Progress | None = None) -> Path:
    """Java from JAVA_HOME or PATH; failing that, a JDK that is downloaded once."""
    from jgo.util.java import JavaLocator, JavaSource

    try:
        return Path(JavaLocator(JavaSource.SYSTEM, JAVA_VERSION_MIN).locate())
    except RuntimeError:
        if progress:
            progress(f"No Java {JAVA_VERSION_MIN} or later is installed, so using a downloaded JDK")
    try:
        return Path(JavaLocator(JavaSource.DOWNLOAD, f"{JAVA_VERSION_MIN}").locate())
    except Exception as error:  # cjdk's and requests' errors share no other base
        raise LocalError(
            f"Kafka needs Java {JAVA_VERSION_MIN} or later, and none was found or could be downloaded; "
            "install a JDK, and put it on PATH or in JAVA_HOME"
        ) from error


def cached(name: str, identity: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the user's cache, which `fill` writes once. It appears whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "turnfold"
    folder = cache / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            fill(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # else another process was quicker
                    raise
    return folder


def fetched(
    coordinates: tuple[str, ...], fetch: Callable[["MavenContext", Path], None], progress: Progress | None
) -> Path:
    def fill(folder: Path) -> None:
        from jgo.config import GlobalSettings
        from jgo.constants import MAVEN_CENTRAL_URL
        from jgo.maven import MavenContext

        if progress:
            progress(f"Fetching {coordinates[0]}, once")
        # Not ~/.m2: jgo writes there in place, so Ctrl-C would leave half a jar for every later run.
        maven = MavenContext(
            repo_cache=folder.with_name("maven"),
            remote_repos={"central": MAVEN_CENTRAL_URL, **GlobalSettings.load().repositories},
        )
        try:
            fetch(maven, folder)
        except (OSError, RuntimeError) as error:
            raise LocalError(
                f"could not fetch {coordinates[0]} from Maven Central ({type(error).__name__}); "
                "check the network, or set HTTPS_PROXY"
            ) from error

    return cached(coordinates[0].split(":")[1], " ".join(coordinates), fill)


def classpath(*coordinates: str, progress: Progress | None = None) -> str:
    """The jars of these `group:artifact:version` coordinates and of all that they depend on."""

    def fetch(maven: "MavenContext", folder: Path) -> None:
        from jgo.env import EnvironmentBuilder, LinkStrategy

        builder = EnvironmentBuilder(maven, folder.with_name("jgo"), LinkStrategy.COPY)
        # "!" stops one artifact's dependency management from downgrading another's dependencies.
        for jar in builder.from_endpoint("+".join(f"{each}!" for each in coordinates)).all_jars:
            jar.rename(folder / jar.name)

    return os.pathsep.join(map(str, sorted(fetched(coordinates, fetch, progress).glob("*.jar"))))

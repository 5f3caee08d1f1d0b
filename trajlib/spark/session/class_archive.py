"""Archives the Java classes that a night loads, which shortens the start of every Spark run.

Java ignores an archive that no longer fits it or its jars, so the worst is a start at usual speed.
"""

import logging
import subprocess
import tempfile
from pathlib import Path

import yaml

from trajlib.core.cache import digest
from trajlib.spark.session import install

log = logging.getLogger(__name__)

DATE = "2025-06-01"
FEED = f"id,time,lon,lat\n1,{DATE}T12:00:00Z,10,50\n1,{DATE}T12:01:00Z,10.01,50\n"
CONFIG = {
    "city": "any",
    "timezone": "UTC",
    "feed": {
        "path": "feed.csv",
        "columns": {"trip": "id", "time": "time", "lon": "lon", "lat": "lat"},
    },
    "warehouse": "warehouse",
}


def make_archive() -> None:
    """Run a night of one trip, and store what it loaded beside this environment's Spark."""
    java = install.find_java()
    home = install.PIP_SPARK_HOME
    parts = (Path(java).resolve(), *sorted((home / "jars").iterdir()))
    name = digest(f"{part} {part.stat().st_mtime}".encode() for part in parts)
    if (archive := home / install.ARCHIVES.replace("*", name)).exists():
        return
    for stale in home.glob(install.ARCHIVES):
        stale.unlink()
    install.install_defaults(home / "conf")
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        folder = Path(scratch)
        jars = str(home / "jars" / "*")
        (folder / "feed.csv").write_text(FEED)
        (folder / "city.yaml").write_text(yaml.safe_dump(CONFIG))
        night = install.submit_command(folder, "recover", "--config=city.yaml", f"--date={DATE}")
        listing = "--driver-java-options=-XX:DumpLoadedClassList=classes"
        night[:1] = [str(home / "bin" / "spark-submit"), "--master=local[*]", listing]
        dump = [java, "-Xshare:dump", "-XX:SharedClassListFile=classes", "-cp", jars]
        environment = install.submit_environment() | {"SPARK_HOME": str(home)}
        for command in (night, [*dump, "-XX:SharedArchiveFile=made"]):
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )
            if done.returncode:
                log.warning("Spark will start without a class archive: %s", done.stderr[-500:])
                return
        (folder / "made").rename(archive)
    install.install_defaults(home / "conf")

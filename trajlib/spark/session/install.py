"""Puts Delta's jars, and our JVM settings, where a bare `spark-submit` finds them."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import pyspark

from trajlib.core.errors import TrajlibError

log = logging.getLogger(__name__)

HERE = Path(__file__).parent
PIP_SPARK_HOME = Path(pyspark.__file__).parent
ARCHIVES = "trajlib-*.jsa"
JAVA = 25
GET_JAVA = (
    f"trajlib needs Java {JAVA}. Install it with `sudo apt-get install "
    f"openjdk-{JAVA}-jre-headless` (macOS: `brew install openjdk@{JAVA}`), or set JAVA_HOME."
)


class Jar(NamedTuple):
    """A pinned Maven artifact."""

    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def file_name(self) -> str:
        """The name that Maven gives the file."""
        return f"{self.artifact}-{self.version}.jar"

    def is_in(self, folder: Path) -> bool:
        """Tell whether the folder holds an intact copy."""
        path = folder / self.file_name
        return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def pinned_jars() -> list[Jar]:
    """List the jars by name, since their POMs would also bring old copies of Spark's libraries."""
    lines = (HERE / "jars.txt").read_text().splitlines()
    return [Jar(*re.split("[: ]", line)) for line in lines if not line.startswith("#")]


def find_java() -> str:
    """Return the `java` that Spark would start, or say how to get one."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if java is None:
        raise TrajlibError(f"Java was not found. {GET_JAVA}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', banner)
    if version is None:
        raise TrajlibError(f"{java} does not start. {GET_JAVA}")
    check_java(version[1])
    return java


def check_java(version: str) -> None:
    """Refuse a Java that is older than the one that Spark and our settings are tested on."""
    if int(version.partition(".")[0]) < JAVA:
        raise TrajlibError(f"Java {version} is too old. {GET_JAVA}")


def install_jars(folder: Path, *, maven_mirror: str | None = None) -> None:
    """Download whichever jars the folder lacks, with the Ivy that Spark ships."""
    java = find_java()
    missing = [jar for jar in pinned_jars() if not jar.is_in(folder)]
    if not missing:
        return
    log.info("Downloading %d jars into %s", len(missing), folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        downloads = Path(scratch)
        _write_ivy_files(downloads, missing, maven_mirror)
        ivy = next((PIP_SPARK_HOME / "jars").glob("ivy-*.jar"))
        command = [java, "-jar", str(ivy), "-settings", "settings.xml", "-ivy", "ivy.xml", "-warn"]
        command += ["-cache", str(downloads / "cache"), "-retrieve", "[artifact]-[revision].[ext]"]
        ivy_run = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
        for jar in missing:
            if not jar.is_in(downloads):
                raise TrajlibError(
                    f"{jar.file_name} did not download intact. To use a mirror, run "
                    f"`trajlib setup --maven-mirror URL`.\n{ivy_run.stdout[-600:]}"
                )
            shutil.move(downloads / jar.file_name, folder / jar.file_name)


def _write_ivy_files(folder: Path, jars: list[Jar], maven_mirror: str | None) -> None:
    root = f"root={quoteattr(maven_mirror)}" if maven_mirror else ""
    (folder / "settings.xml").write_text(
        '<ivysettings><settings defaultResolver="maven"/><resolvers>'
        f'<ibiblio name="maven" m2compatible="true" usepoms="false" {root}/>'
        "</resolvers></ivysettings>"
    )
    needs = "".join(
        f'<dependency org="{jar.group}" name="{jar.artifact}" rev="{jar.version}"/>' for jar in jars
    )
    (folder / "ivy.xml").write_text(
        '<ivy-module version="2.0"><info organisation="trajlib" module="jars"/>'
        f"<dependencies>{needs}</dependencies></ivy-module>"
    )


def install_defaults(conf_folder: Path) -> None:
    """Write our Spark defaults, leaving alone any file that the user wrote or took over."""
    conf_folder.mkdir(exist_ok=True)
    for template in (HERE / "conf").iterdir():
        target = conf_folder / template.name
        text = template.read_text()
        if template.suffix == ".conf":
            text = _with_archive(text, conf_folder.parent)
        if not target.exists() or target.read_text().startswith(text.splitlines()[0]):
            target.write_text(text)


def _with_archive(defaults: str, home: Path) -> str:
    """Add the class archive, if there is one, to the JVM's options on the last line."""
    for archive in home.glob(ARCHIVES):
        # Java takes an archive only if the class path begins with its jars, and not with conf/.
        return (
            f'{defaults.rstrip()} -Xlog:cds=off -XX:SharedArchiveFile="{archive.as_posix()}"\n'
            f"spark.driver.extraClassPath    {home.as_posix()}/jars/*\n"
        )
    return defaults


def submit_environment() -> dict[str, str]:
    """Give the variables with which `spark-submit` finds this Python, activated or not."""
    return {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(PIP_SPARK_HOME)} | dict(os.environ)


def submit_command(scratch: Path, *arguments: str) -> list[str]:
    """Give a command that runs what the launchers in jobs/ run, which a wheel does not have."""
    # Run in place, the script would put the package's own modules on Python's path.
    launcher = shutil.copy(HERE.parents[1] / "__main__.py", scratch / "job.py")
    return [f"{submit_environment()['SPARK_HOME']}/bin/spark-submit", str(launcher), *arguments]


def install_locally(*, maven_mirror: str | None = None) -> None:
    """Complete the Spark that pip put in this environment. No other Spark is touched."""
    install_jars(PIP_SPARK_HOME / "jars", maven_mirror=maven_mirror)
    install_defaults(PIP_SPARK_HOME / "conf")

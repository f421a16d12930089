"""Where a client and its server run, and how they are started."""

import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 60
TCP_LISTEN = "0A"

Command = Sequence[object]
Environment = Mapping[str, str]


class NoFigureError(Exception):
    """A program is missing, failed, or printed nothing usable."""


@dataclass(frozen=True)
class Tools:
    measure: Path
    measure_rust: Path
    rdmakit: Path
    ucx_perftest: Path

    def preloaded(self, command: Command) -> Command:
        return [self.rdmakit, "run", "-q", "--", *command]


@dataclass(frozen=True)
class Place:
    tools: Tools
    cpus: tuple[int, ...]  # Of the client, the server and perhaps a second thread.
    address: str = "127.0.0.1"  # The server's.
    device: str | None = None  # A kernel device, or else the embedded one.
    remote_shell: tuple[str, ...] = ()  # Runs one shell line on the server's host, if that is another.

    def run(self, command: Command, environment: Environment | None = None) -> str:
        """Runs a command on this host, and returns its output."""
        words = [str(word) for word in command]
        try:
            done = subprocess.run(
                words,
                env=_defaults() | dict(environment or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NoFigureError(error) from error
        if done.returncode != 0:
            raise _failure(words, done.returncode, done.stdout + done.stderr)
        return done.stdout

    def run_pair(
        self, server: Command, client: Command, tcp_port: int | None, environment: Environment | None = None
    ) -> str:
        """Runs both, pinned, the client once `tcp_port` listens. Returns the client's output."""
        settings = [f"{name}={value}" for name, value in (environment or {}).items()]
        # Killing a remote shell would not end its command, so the server has its own time limit.
        limited = ["timeout", TIMEOUT_SECONDS, "env", *settings, "taskset", "-c", self.cpus[1], *server]
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(
                self._on_server(limited), env=_defaults(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process,
        ):
            try:
                while tcp_port and process.poll() is None and not self._listens(tcp_port):
                    time.sleep(0.02)
                output = ""
                if process.poll() is None:
                    output = self.run(["taskset", "-c", self.cpus[0], *client], environment)
                if process.wait() != 0:
                    log.seek(0)
                    raise _failure(server, process.returncode, log.read())
                return output
            finally:
                process.terminate()

    def _on_server(self, command: Command) -> list[str]:
        words = [str(word) for word in command]
        return [*self.remote_shell, shlex.join(words)] if self.remote_shell else words

    # Connecting to find out would use up a server that takes one client.
    def _listens(self, port: int) -> bool:
        table = Path("/proc/net/tcp")
        text = self.run(self._on_server(["cat", table])) if self.remote_shell else table.read_text()
        sockets = (line.split() for line in text.splitlines())
        return any(fields[1].endswith(f":{port:04X}") and fields[3] == TCP_LISTEN for fields in sockets)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _defaults() -> dict[str, str]:
    """The environment without the settings that would change what is compared."""
    changing = ("RDMAKIT_", "UCX_TLS")
    return {name: value for name, value in os.environ.items() if not name.startswith(changing)}


def _failure(command: Command, status: int, output: str) -> NoFigureError:
    last_lines = " / ".join(output.strip().splitlines()[-3:])
    return NoFigureError(f"`{shlex.join(map(str, command))}` ended with status {status}: {last_lines}")

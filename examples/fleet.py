#!/usr/bin/env python3
"""Drive a fleet of sandboxes through sandform's JSON interface.

    sandform run -f examples/rollouts.hcl -- python3 examples/fleet.py [EPISODES]

Each episode copies a task in, runs it, copies the answer out, scores it, and
resets the sandbox. One JSON line is printed for each.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    reason: str
    exit_code: int
    stdout: str

    @property
    def is_our_fault(self) -> bool:
        """Whether the infrastructure failed, which must not count against the task."""
        return self.reason in ("sandbox_dead", "engine_error")


@dataclass(frozen=True)
class Episode:
    sandbox: str
    number: int
    reason: str
    reward: float | None


@dataclass(frozen=True)
class Sandbox:
    address: str

    def execute(self, *command: str, timeout: str = "60s") -> Outcome:
        done = sandform("exec", "-json", "-timeout", timeout, self.address, "--", *command)
        result = json.loads(done.stdout)
        return Outcome(result["reason"], result["exit_code"], result["stdout"])

    def put(self, local: Path, remote: str) -> bool:
        return sandform("cp", str(local), f"{self.address}:{remote}").returncode == 0

    def get(self, remote: str, local: Path) -> bool:
        return sandform("cp", f"{self.address}:{remote}", str(local)).returncode == 0

    def reset(self) -> None:
        sandform("reset", "-json", self.address).check_returncode()


def sandform(*args: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["sandform", *args], stdout=subprocess.PIPE, check=False)


def play(sandbox: Sandbox, number: int) -> Episode:
    with tempfile.TemporaryDirectory() as folder:
        task, answer = Path(folder, "task.sh"), Path(folder, "answer")
        # It appends, so an answer that an earlier episode left would spoil this one.
        task.write_text(f"echo $(({number} * {number})) >> answer\n")
        if not sandbox.put(task, "/app"):
            return Episode(sandbox.address, number, "engine_error", None)
        outcome = sandbox.execute("sh", "task.sh")
        if outcome.is_our_fault:
            return Episode(sandbox.address, number, outcome.reason, None)
        answered = outcome.exit_code == 0 and sandbox.get("/app/answer", answer)
        right = answered and answer.is_file() and answer.read_bytes() == b"%d\n" % number**2
        return Episode(sandbox.address, number, outcome.reason, float(right))


def rollout(sandbox: Sandbox, episodes: int) -> list[Episode]:
    played = []
    for number in range(episodes):
        if number > 0:
            sandbox.reset()
        played.append(play(sandbox, number))
    return played


def main() -> int:
    addresses = os.environ.get("SANDFORM_OUTPUT_sandboxes")
    if addresses is None:
        sys.exit(__doc__)
    episodes = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    fleet = [Sandbox(address) for address in json.loads(addresses)]
    with ThreadPoolExecutor(max(1, len(fleet))) as pool:
        for played in pool.map(lambda sandbox: rollout(sandbox, episodes), fleet):
            for episode in played:
                print(json.dumps(asdict(episode)))
    return 0


if __name__ == "__main__":
    sys.exit(main())

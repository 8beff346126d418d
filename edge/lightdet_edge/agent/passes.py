"""One pass of the agent, and the loop that repeats it."""

import fcntl
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from lightdet_edge import __version__
from lightdet_edge.agent import installing
from lightdet_edge.agent.child import Board, FailedCheck
from lightdet_edge.agent.state import AgentState, DeviceStatus, device_status, read_state, state_file
from lightdet_edge.agent.trust import refresh
from lightdet_edge.console import explained
from lightdet_edge.errors import InputError, LightdetError
from lightdet_edge.files import write_atomically
from lightdet_edge.installed import DeviceFolder
from lightdet_edge.protocol import MAX_METADATA_BYTES, Enrolment, Offer, Report, Trouble, report_key
from lightdet_edge.store import store_at
from lightdet_edge.usage import shortened, total_usage

MOST_BACKOFF_SECONDS = 900
_FIRST_HEARTBEAT_SECONDS = 900
_FAILURES_KEPT = 100


def read_enrolment(path: str | os.PathLike[str]) -> Enrolment:
    if not os.path.isfile(path) or os.path.getsize(path) > MAX_METADATA_BYTES:
        raise InputError(f"{path} is not a device's file. `lightdet-platform fleet enroll` makes one.")
    return Enrolment.parse(Path(path).read_text("utf-8-sig", "replace"), path)


class Agent:
    def __init__(self, config: str | os.PathLike[str], folder: str | os.PathLike[str]) -> None:
        # With no keys, boto3 would ask a cloud's metadata address for some.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        self.enrolment = enrolment = read_enrolment(config)
        self.store = store_at(enrolment.store, endpoint=enrolment.endpoint, region=enrolment.region)
        self._folder = DeviceFolder(folder)
        self._proven: str | None = None

    def sync(self) -> DeviceStatus:
        """Make one pass. Whatever goes wrong is in the result's `trouble`, and the active release stays."""
        with self._state() as state:
            state.trouble = self._update(state)
            try:
                self._report(state)
            except (LightdetError, OSError) as error:
                state.trouble = state.trouble or _trouble(error, None)
        return device_status(self._folder.root, state)

    def run(self, seconds: float, tell: Callable[[DeviceStatus], None]) -> NoReturn:
        """Poll for ever. `tell` hears of each change."""
        with self._state() as state:
            state.board = None  # The hardware may have changed while the device was off.
        told, setbacks = None, 0
        while True:
            status = self.sync()
            if (news := (status.path, status.trouble)) != told:
                tell(status)
            told, setbacks = news, setbacks + 1 if status.trouble and status.trouble.kind == "blocked" else 0
            time.sleep(pause(seconds, setbacks))

    @contextmanager
    def _state(self) -> Iterator[AgentState]:
        """One pass at a time. The state is written only if it has changed, to spare flash memory."""
        self._folder.root.mkdir(parents=True, exist_ok=True)
        with (self._folder.root / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = read_state(self._folder.root)
            if not state or state.fleet_id != self.enrolment.fleet_id:
                state = AgentState(fleet_id=self.enrolment.fleet_id)
            before = state.to_bytes()
            yield state
            if state.to_bytes() != before:
                try:
                    self._save(state)
                except OSError as error:
                    state.trouble = state.trouble or _trouble(error, None)

    def _save(self, state: AgentState) -> None:
        write_atomically(state_file(self._folder.root), state.to_bytes())

    def _update(self, state: AgentState) -> Trouble | None:
        active, trouble = self._folder.active(), None
        offers = [active.current.offer] if active else []
        try:
            metadata = self._folder.root / "metadata" / self.enrolment.fleet_id
            known, state.trusted = state.trusted, refresh(self.enrolment, self.store, metadata, state.trusted)
            if state.trusted != known:
                self._save(state)
            plan = state.trusted.plan
            wanted = [plan.candidate if plan.includes(self.enrolment.device) else None, plan.stable]
            offers = [offer for offer in wanted if offer] + offers
        except (LightdetError, OSError) as error:
            trouble = _trouble(error, None)
        # The first that works. The last is what runs now, which may need rebuilding even with no network.
        for offer in {offer.release: offer for offer in offers}.values():
            try:
                self._activate(offer, state)
                break
            except (LightdetError, OSError) as error:
                trouble = trouble or _trouble(error, offer.release)
        if not trouble or trouble.kind == "failed":  # Otherwise a download may be waiting to resume.
            installing.prune(self._folder)
        return trouble

    def _activate(self, offer: Offer, state: AgentState) -> None:
        if not state.board or state.board.fingerprint != Board.current_fingerprint():
            board = Board.inspect()
            if state.failed_on != board.hosts:  # A failure says nothing about another runtime.
                state.failed, state.failed_on = {}, board.hosts
            state.board, self._proven = board, None
        active = self._folder.active()
        current = active.current if active and active.current.release == offer.release else None
        # Its file is hashed once in each run of the agent.
        if current and (self._proven == current.stint or installing.is_usable(current, self._folder, state.board)):
            self._proven = current.stint
            return None
        # What passed here before needs no download and no build, so a rollback is quick.
        last = active.previous if active else None
        if last and last.release == offer.release and installing.is_usable(last, self._folder, state.board):
            return installing.switch(last, self._folder, self.store.now())
        if offer.release in state.failed:
            raise FailedCheck(state.failed[offer.release])
        try:
            installed = installing.prepare(offer, self.store, self._folder, state.board, self.enrolment.target)
        except FailedCheck as error:
            state.failed = dict([*state.failed.items(), (offer.release, shortened(str(error)))][-_FAILURES_KEPT:])
            raise
        return installing.switch(installed, self._folder, self.store.now())

    def _report(self, state: AgentState) -> None:
        enrolment, active = self.enrolment, self._folder.active()
        current, plan = active.current if active else None, state.trusted.plan if state.trusted else None
        report = Report(
            fleet=enrolment.fleet,
            device=enrolment.device,
            time=self.store.now(),
            plan=plan.number if plan else 0,
            agent=__version__,
            release=current.release if current else None,
            target=current.artifact.target if current else enrolment.target,
            since=current.since if current else None,
            trouble=state.trouble,
            usage=total_usage(self._folder.usage, current.stint) if current else None,
            before=current.before if current else None,
        )
        heartbeat = _FIRST_HEARTBEAT_SECONDS if not plan else plan.heartbeat
        if plan and plan.includes(enrolment.device):
            heartbeat = plan.candidate_heartbeat
        # Signatures are deterministic, so this also tells whether the device has had a new key since.
        last = state.reported if state.reported and state.signature == _signature(state.reported, enrolment) else None
        if not last or _news(last) != _news(report) or abs(report.time - last.time) >= heartbeat:
            self.store.put(report_key(enrolment.fleet, enrolment.device), report.signed(enrolment.report_key))
            state.reported, state.signature = report, _signature(report, enrolment)


def _signature(report: Report, enrolment: Enrolment) -> str:
    return report.signed(enrolment.report_key).partition(b"\n")[0].decode()


def _news(report: Report) -> object:
    """What is worth a report before the next heartbeat."""
    usage, trouble = report.usage, report.trouble
    blame = trouble and (trouble.kind, trouble.release, trouble.kind == "failed" and report.plan)
    return report.device, report.since, blame, usage and (usage.frames > 0, usage.errors > 0)


def _trouble(error: Exception, release: str | None) -> Trouble:
    message = shortened(explained(error))
    return Trouble(kind="failed" if isinstance(error, FailedCheck) else "blocked", release=release, message=message)


def pause(seconds: float, setbacks: int) -> float:
    """Doubles with each setback. The jitter keeps devices that start together from polling together."""
    seconds = max(seconds, min(MOST_BACKOFF_SECONDS, seconds * 2 ** min(setbacks, 20)))
    return seconds * random.uniform(0.75, 1.25)

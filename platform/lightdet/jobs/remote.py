"""The client's side of Ray's Jobs API."""

import importlib.metadata
import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from lightdet.jobs.environment import cluster_environment, redacted
from lightdet.jobs.processes import python_command
from lightdet.spec.settings import ray_address, shared_tracking_uri
from lightdet.store import Unreachable
from lightdet_edge import __version__
from lightdet_edge.errors import InputError, LightdetError

_LINES_SHOWN = 6


class JobsApi:
    def __init__(self) -> None:
        for name, value in (
            ("LIGHTDET_STORE", os.environ.get("LIGHTDET_STORE")),
            ("MLFLOW_TRACKING_URI", shared_tracking_uri()),
        ):
            if not value:
                raise InputError(
                    f"RAY_ADDRESS is set, and a cluster cannot reach this machine's files. Set {name} too."
                )
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray").setLevel(logging.ERROR)
        with self._explained():
            self._client = JobSubmissionClient(ray_address())
            theirs = self._client._do_request("GET", "/api/version").json()["ray_version"]
        if theirs.split(".")[:2] != (ours := importlib.metadata.version("ray")).split(".")[:2]:
            raise InputError(f"The cluster has Ray {theirs}, and lightdet {__version__} needs {ours}. Upgrade one.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise LightdetError(
                f"Ray at {ray_address()} refused this client. Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to its token."
            ) from None
        except OSError as error:
            raise Unreachable(
                redacted(f"Ray at {ray_address()} cannot be reached: {error} RAY_ADDRESS is http://HEAD:8265.")
            ) from None
        except (RuntimeError, ValueError) as error:
            raise LightdetError(redacted(f"Ray at {ray_address()} failed: {error}")) from None

    def submit(self, name: str, module: str, *arguments: str) -> str:
        """Run a module's `main` on the head node. Its last argument is this client's version."""
        entrypoint = shlex.join(["python", *python_command(module, *arguments, __version__)[1:]])
        with self._explained():
            return self._client.submit_job(
                entrypoint=f"exec {entrypoint}",
                submission_id=name.encode("ascii", "replace").decode().replace("?", "_"),
                runtime_env={"env_vars": cluster_environment()},
            )

    def has_ended(self, submission: str) -> bool:
        with self._explained():
            return self._client.get_job_status(submission).is_terminal()

    def stop(self, submission: str) -> None:
        with self._explained():
            self._client.stop_job(submission)

    def output(self, submission: str) -> str:
        with self._explained():
            return self._client.get_job_logs(submission)

    def last_words(self, submission: str) -> str:
        lines = [line for line in self.output(submission).splitlines() if line and "Running entrypoint" not in line]
        with self._explained():
            return redacted("\n".join(lines[-_LINES_SHOWN:]) or self._client.get_job_info(submission).message)

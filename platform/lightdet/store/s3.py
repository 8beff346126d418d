"""A store in an S3 bucket, set up by the usual `AWS_*` variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from lightdet.store.base import Missing, Store
from lightdet_edge.errors import LightdetError


class _Taken(LightdetError):
    """A conditional write lost to another."""


class S3Store(Store):
    def __init__(self, url: str) -> None:
        self.bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        config = Config(retries={"mode": "standard"}, connect_timeout=10, max_pool_connections=32)
        with self._explained(""):
            self._client = boto3.Session().client("s3", config=config)

    @contextmanager
    def _explained(self, key: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self.bucket, "Key": self.prefix + key}
        except (ClientError, BotoCoreError) as error:
            code = error.response["Error"].get("Code") if isinstance(error, ClientError) else None
            if code in ("NoSuchKey", "404"):
                raise Missing(f"{self.uri(key)} does not exist.") from None
            kind = _Taken if code in ("PreconditionFailed", "ConditionalRequestConflict") else LightdetError
            raise kind(f"{self.uri(key)}: {error}. Check the bucket's name and the AWS_* variables.") from None

    def uri(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def get(self, key: str) -> bytes:
        with self._explained(key) as place:
            return self._client.get_object(**place)["Body"].read()

    def download(self, key: str, file: BinaryIO) -> None:
        """Stream an object that may not fit in memory."""
        with self._explained(key) as place:
            file.writelines(self._client.get_object(**place)["Body"].iter_chunks(1 << 20))

    def put(self, key: str, content: bytes) -> None:
        with self._explained(key) as place:
            self._client.put_object(**place, Body=content)

    def create(self, key: str, content: bytes) -> bool:
        try:
            with self._explained(key) as place:
                self._client.put_object(**place, Body=content, IfNoneMatch="*")
        except _Taken:
            return False
        return True

    def exists(self, key: str) -> bool:
        try:
            with self._explained(key) as place:
                self._client.head_object(**place)
        except Missing:
            return False
        return True

    def delete(self, key: str) -> None:
        with self._explained(key) as place:
            self._client.delete_object(**place)

    def _pages(self, start: str, **options: str) -> Iterator[dict[str, Any]]:
        with self._explained(start):
            paginator = self._client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.bucket, Prefix=self.prefix + start, **options)

    def children(self, folder: str) -> list[str]:
        paths = []
        for page in self._pages(f"{folder}/", Delimiter="/"):
            paths += [item["Key"] for item in page.get("Contents", [])]
            paths += [item["Prefix"] for item in page.get("CommonPrefixes", [])]
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)

    def versions(self, start: str = "") -> dict[str, str]:
        """Each key that begins with `start`, and a tag that changes with its content."""
        return {
            item["Key"].removeprefix(self.prefix): item["ETag"]
            for page in self._pages(start)
            for item in page.get("Contents", [])
            if not item["Key"].endswith("/")
        }

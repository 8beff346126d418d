"""A store in an S3 bucket, set up by the usual `AWS_*` variables."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import boto3
from botocore import exceptions
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from lightdet_edge.errors import LightdetError
from lightdet_edge.store.base import CHUNK_BYTES, Denied, Listed, Missing, Store, Tagged, Unreachable

_CONNECTIONS = 32
_OUTAGES = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)


class _Unmet(LightdetError):
    """A request's condition or range did not hold."""


class S3Store(Store):
    def __init__(self, url: str, endpoint: str | None = None, region: str | None = None) -> None:
        self.bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._clock_offset: float | None = None
        config = Config(
            retries={"mode": "standard"},
            connect_timeout=10,
            max_pool_connections=_CONNECTIONS,
            signature_version="s3v4",
        )
        with self._explained(""):
            self._session = boto3.Session(region_name=region)
            self._client = self._session.client("s3", endpoint_url=endpoint, config=config)
        self._client.meta.events.register("after-call.s3", self._read_clock)

    def _read_clock(self, http_response: Any, **_: Any) -> None:
        if date := http_response.headers.get("Date"):
            self._clock_offset = parsedate_to_datetime(date).timestamp() - time.monotonic()

    def now(self) -> float:
        """From the last answer, a refusal too. It costs no request, and is this machine's time before the first."""
        return time.time() if self._clock_offset is None else self._clock_offset + time.monotonic()

    @property
    def address(self) -> dict[str, str | None]:
        endpoint = self._client.meta.endpoint_url
        region = self._session.region_name
        return {"endpoint": None if endpoint.endswith(".amazonaws.com") else endpoint, "region": region}

    @contextmanager
    def _explained(self, key: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self.bucket, "Key": self.prefix + key}
        except _OUTAGES as error:
            raise Unreachable(f"{self.uri(key)} cannot be reached: {error}") from None
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            answer = error.response if isinstance(error, exceptions.ClientError) else {}
            status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if answer.get("Error", {}).get("Code") in ("NoSuchKey", "404"):
                raise Missing(f"{self.uri(key)} does not exist.") from None
            if status >= 500:
                raise Unreachable(f"{self.uri(key)}: {error}") from None
            kind = _Unmet if status in (304, 409, 412, 416) else Denied if status == 403 else LightdetError
            raise kind(f"{self.uri(key)}: {error}. Check the bucket's name and the AWS_* variables.") from None

    def uri(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def stream(self, key: str, start: int = 0) -> Iterator[bytes]:
        with suppress(_Unmet), self._explained(key) as place:
            part = {"Range": f"bytes={start}-"} if start else {}
            yield from self._client.get_object(**place, **part)["Body"].iter_chunks(CHUNK_BYTES)

    def get_tagged(self, key: str, limit: int, unless: str | None = None) -> Tagged | None:
        with suppress(_Unmet), self._explained(key) as place:
            answer = self._client.get_object(**place, **({"IfNoneMatch": unless} if unless else {}))
            return Tagged(answer["Body"].read(limit), answer["ETag"])
        return None

    def get_many(self, keys: Sequence[str], limit: int) -> list[bytes | None]:
        """Signed and sent by botocore's lower layer: the client spends four times as long on each small request."""
        with self._explained("") as place:
            root = self._client.generate_presigned_url("get_object", place | {"Key": "k"}).partition("/k?")[0]
        verify = os.environ.get("AWS_CA_BUNDLE", True)
        http = URLLib3Session(verify, get_environ_proxies(root), 60, _CONNECTIONS)

        def get(key: str) -> bytes | None:
            request = AWSRequest("GET", f"{root}/{quote(self.prefix + key)}", {"Range": f"bytes=0-{limit - 1}"})
            credentials = self._session.get_credentials().get_frozen_credentials()
            S3SigV4Auth(credentials, "s3", self._client.meta.region_name).add_auth(request)
            with suppress(*_OUTAGES):
                if (answer := http.send(request.prepare())).status_code in (200, 206):
                    return answer.content[:limit]
            return Store.get_many(self, [key], limit)[0]  # The client retries, follows redirects and explains.

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(get, keys))

    def put(self, key: str, content: bytes) -> None:
        with self._explained(key) as place:
            self._client.put_object(**place, Body=content)

    def _put_if(self, key: str, content: bytes, **condition: str) -> bool:
        with suppress(_Unmet), self._explained(key) as place:
            self._client.put_object(**place, Body=content, **condition)
            return True
        return False

    def create(self, key: str, content: bytes) -> bool:
        return self._put_if(key, content, IfNoneMatch="*")

    def swap(self, key: str, content: bytes, tag: str) -> bool:
        return self._put_if(key, content, IfMatch=tag)

    def exists(self, key: str) -> bool:
        with suppress(Missing), self._explained(key) as place:
            self._client.head_object(**place)
            return True
        return False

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

    def listing(self, start: str) -> dict[str, Listed]:
        return {
            item["Key"].removeprefix(self.prefix): Listed(item["Size"], item["LastModified"].timestamp(), item["ETag"])
            for page in self._pages(start)
            for item in page.get("Contents", [])
            if not item["Key"].endswith("/")
        }

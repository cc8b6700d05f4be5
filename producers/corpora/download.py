"""Fetching a corpus once, and trusting it only by its checksum."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

import platformdirs

from priorflow.pipeline.atomic import replacing
from priorflow.pipeline.errors import PriorflowError

MAX_DOWNLOAD_BYTES = 50_000_000
_TIMEOUT = 30  # seconds of silence


def cached_download(url: str, sha256: str, say: Callable[[str], None]) -> Path:
    path = platformdirs.user_cache_path("priorflow", ensure_exists=True) / url.rpartition("/")[2]
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    say(f"Downloading {url} to {path}.")
    remedy = "get the file another way and give it as PATH"
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            content = response.read(MAX_DOWNLOAD_BYTES)
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise PriorflowError(f"cannot download {url} ({error}); {remedy}") from None
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise PriorflowError(f"the download of {url} has the SHA-256 {found}, not {sha256}; {remedy}")
    with replacing(path) as file:
        file.write(content)
    return path

"""`hf://OWNER/REPO@REVISION/FILE` addresses, and downloads from the Hugging Face Hub."""

import re
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from convspec.diagnostics import SpecError, error
from convspec.diagnostics.wording import choices
from convspec.support import extras

#: A pull request's revision has slashes, and is known by its form, as in the Hub's own addresses.
_ADDRESS = re.compile(
    r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>refs/pr/\d+|[^/]+))?(/(?P<file>.*))?"
)
_PAGE = re.compile(
    r"(huggingface|hf)\.co/(?P<repository>[\w.-]+/[\w.-]+)"
    r"(/(blob|resolve)/(?P<revision>[^/]+)/(?P<file>[^?]+))?"
)
#: What the Hub's libraries call their weights, in the order tried. An index lists shards.
_WEIGHTS_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


class Address(NamedTuple):
    repository: str
    revision: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self.repository}{revision}{f'/{self.file}' if self.file else ''}"


def address_of(source: str) -> Address:
    match = _ADDRESS.fullmatch(source)
    if not match:
        help = "write hf://OWNER/REPO, or hf://OWNER/REPO@REVISION/FILE"
        raise error("bad-weights", f"{source} is not the address of a model", help)
    revision = match["revision"] and unquote(match["revision"])
    return Address(match["repository"], revision, match["file"] or None)


def address_meant_by(text: str, suffixes: tuple[str, ...]) -> Address | None:
    """The address for the URL of a model's page, or for a bare `OWNER/REPO` that has none of the
    `suffixes` of files."""
    if page := _PAGE.search(text):
        return Address(page["repository"], page["revision"], page["file"])
    is_bare = re.fullmatch(r"[\w-]+/[\w.-]+", text) and not Path(text).parent.exists()
    return Address(text) if is_bare and not text.endswith(suffixes) else None


def fetch(address: Address, file: str) -> Path | None:
    """A file of the address's repository and revision, or None if there is no such file."""
    client = extras.need("huggingface_hub", "hub", f"downloading {address}")
    try:
        return Path(client.hf_hub_download(address.repository, file, revision=address.revision))
    except Exception as problem:  # The client passes on the errors of its HTTP library.
        if _is_absent(address, file, problem):
            return None
        raise _refusal(address, problem) from None


def fetch_weights(address: Address) -> Path:
    """The file that the address names, or else the repository's weights, or their index."""
    files = [address.file] if address.file else _WEIGHTS_FILES
    for file in files:
        if path := fetch(address, file):
            return path
    raise error(
        "bad-weights",
        f"{address._replace(file=None)} has no {choices(files)}",
        f"name the file as the repository's page lists it: {address._replace(file='FILE')}",
    )


def _is_absent(address: Address, file: str, problem: Exception) -> bool:
    from huggingface_hub import errors, try_to_load_from_cache

    if not isinstance(problem, errors.EntryNotFoundError):
        return False
    if _status(problem) == HTTPStatus.NOT_FOUND:
        return True
    # The Hub is out of reach. The cache gives a marker for a file that it once found missing.
    return try_to_load_from_cache(address.repository, file, revision=address.revision) is not None


def _status(problem: Exception) -> int | None:
    """A mirror sends no error code, so the client wraps its answer as a failure to connect."""
    response = getattr(problem, "response", getattr(problem.__cause__, "response", None))
    return None if response is None else int(response.status_code)


def _refusal(address: Address, problem: Exception) -> SpecError:
    from huggingface_hub import errors

    cause = problem.__cause__ or problem
    said = getattr(problem, "server_message", None) or getattr(cause, "server_message", None)
    notes = [f"the Hub says: {said}"] if said else []
    status = _status(problem)
    if isinstance(problem, errors.GatedRepoError):
        reason, help = "the repository is gated", f"accept its terms on its page, then {_LOG_IN}"
    elif isinstance(problem, errors.RepositoryNotFoundError) or status == HTTPStatus.UNAUTHORIZED:
        # The Hub does not tell a stranger which of the two it is.
        reason = "there is no such repository, or it is private"
        help = f"check the spelling; for a private one, {_LOG_IN}"
    elif isinstance(problem, errors.RevisionNotFoundError):
        reason = f"the repository has no revision `{address.revision}`"
        help = "a revision is a branch, a tag, a commit or refs/pr/N"
    elif status == HTTPStatus.FORBIDDEN:
        reason, help = "access is refused", _LOG_IN
    elif status is None and isinstance(problem, errors.LocalEntryNotFoundError):
        reason = "the Hub cannot be reached, and the file is not in the cache"
        help = "check the connection, and that HF_HUB_OFFLINE is not set"
    else:
        reason, help = str(cause).strip().partition("\n")[0], None
    return error("bad-weights", f"cannot download {address}: {reason}", help, notes=notes)

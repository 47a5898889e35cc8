"""The Hugging Face Hub's faults, as one line each."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import EDBenchError


@contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    from httpx2 import HTTPError
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, OfflineModeIsEnabled

    try:
        yield
    except EDBenchError:
        raise
    except (HTTPError, EntryNotFoundError, OfflineModeIsEnabled, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403):
            cause = f"access was refused (HTTP {error.response.status_code}); sign in with `hf auth login`"
        raise EDBenchError(f"the Hub request failed: {cause}", repository) from None

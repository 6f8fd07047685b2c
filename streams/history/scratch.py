"""A temporary store whose failure is the temporary folder's, and says so."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnfold.streams.errors import TurnfoldError
from turnfold.streams.kafka.log_copy import SCRATCH_MEMORY_BYTES, scratch_store
from turnfold.tables.store import Store, StoreError


@contextmanager
def temporary_store(memory_bytes: int = SCRATCH_MEMORY_BYTES) -> Iterator[Store]:
    try:
        with scratch_store(memory_bytes) as store:
            yield store
    except StoreError as error:
        raise TurnfoldError(
            f"cannot use the temporary folder ({error}); point TMPDIR at one with room for the history"
        ) from error

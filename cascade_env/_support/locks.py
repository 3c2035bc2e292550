"""Keeping a folder to one process at a time."""

import errno
from pathlib import Path

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, SoftFileLock, Timeout

from cascade_env.errors import InputError, plain

_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP


def claim(folder: Path, what: str) -> AcquireReturnProxy:
    """Make a folder and lock it for this `what`, for the length of a `with`.

    Some network disks have no locks. There the presence of a file stands for one.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock: BaseFileLock = FileLock(folder / ".lock")
    try:
        try:
            return lock.acquire(timeout=0)
        except (OSError, NotImplementedError) as error:
            if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
                raise
            return (lock := SoftFileLock(folder / ".lock-held")).acquire(timeout=0)
    except Timeout:
        stale = f" If none is, delete {plain(lock.lock_file)}." * isinstance(lock, SoftFileLock)
        raise InputError(
            f"Another {what} is using {plain(folder)}. Stop it first, or use another folder.{stale}"
        ) from None

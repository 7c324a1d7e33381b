"""A disk or a database that cannot store for now, as opposed to a fault of the input."""

import errno

STORAGE_UNAVAILABLE = "storage_unavailable"


def disk_failed(error: Exception) -> bool:
    codes = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO
    # `tempfile` says this if the disk is full when a process first needs it.
    no_folder = "No usable temporary directory" in str(error)
    return isinstance(error, OSError) and (error.errno in codes or no_folder)

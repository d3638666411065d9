"""Folders in memory, for programs that give each other only seconds to answer."""

import os
import shutil
import tempfile
from pathlib import Path

from support.shared_servers import FOLDER_VARIABLE


def scratch(lab):
    """A new folder beside the run's servers, which goes with the lab.

    Other tests can keep the disk busy for longer than a request to NATS or a lease lasts.
    """
    folder = Path(tempfile.mkdtemp(dir=os.environ[FOLDER_VARIABLE]))
    lab.at_end(shutil.rmtree, folder)
    return folder

"""Real mounts, for tests that plug and unplug drives. They need root."""

import contextlib
import os
import subprocess

from helpers import missing


class Mounts(contextlib.ExitStack):
    """Undoes every mount when it is closed."""

    def drive(self, folder, size=2**26):
        """A new, empty file system at a folder, which `plug` can show elsewhere too."""
        return self._mount(folder, "-t", "tmpfs", "-o", f"size={size}", "none")

    def plug(self, drive, point):
        return self._mount(point, "--bind", drive)

    def unplug(self, point):
        subprocess.run(["umount", "--lazy", point], check=True)

    def read_only(self, folder):
        return self._mount(folder, "--bind", "-o", "ro", folder)

    def resize(self, drive, size):
        subprocess.run(["mount", "-o", f"remount,size={size}", drive], check=True)

    def _mount(self, point, *arguments):
        point.mkdir(parents=True, exist_ok=True)
        if os.geteuid() or subprocess.run(["mount", *arguments, point]).returncode:
            missing("mounting needs root")
        self.callback(subprocess.run, ["umount", "--lazy", "--quiet", point])
        return point

"""The `intarsia` command."""

import ctypes
import gc
import os
import sys
import warnings
from typing import Any

import click

from intarsia.domain.limits import MAX_PIXELS
from intarsia.errors import IntarsiaError
from intarsia_gateway.cli import (
    add,
    backup,
    crawl,
    duplicates,
    evaluate,
    index,
    search,
    segment,
    serve,
    status,
)
from intarsia_gateway.forms.terminal import printable
from intarsia_gateway.server import logs

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except IntarsiaError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(1)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. What was finished is kept.", err=True)
            sys.exit(130)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        serve.serve,
        index.index,
        crawl.crawl,
        add.add,
        search.search,
        segment.segment,
        duplicates.duplicates,
        status.status,
        index.remove,
        index.forget,
        index.reindex,
        backup.export,
        backup.import_,
        evaluate.evaluate,
        serve.run,
    ],
)
@click.version_option(package_name="intarsia")
def intarsia() -> None:
    """Search your images by picture, or by parts of one.

    \b
    Start with:  intarsia serve ~/Pictures

    \b
    Exit codes: 0 done; 1 some files failed, or another fault; 2 wrong input;
    3 the store or server is unavailable.
    """
    from PIL import Image

    logs.configure()
    # Some decoders refuse twice this many. A program that imports us keeps its own limit.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2


def _keep_freed_memory() -> None:
    """glibc hands each image's buffers back to the kernel, and faulting them in again is slow."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TOP_PAD, 32 * 2**20)


def main() -> None:
    # Our matrices are small, and our own threads fill the cores; a BLAS pool would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Pillow reads this as it is imported. Blocks this large go back to the system when freed.
    os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")
    # Damaged metadata is common, and no reason to clutter a progress bar.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    _keep_freed_memory()
    # Importing numba makes a million objects that live for ever; collecting them is wasted time.
    gc.set_threshold(100_000)
    try:
        intarsia(prog_name="intarsia")
    finally:
        gc.freeze()

"""Generate the Python code for protos/ into services/, or into the folder given."""

import os
import sys
from importlib import resources
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1]


def generate(out: Path) -> int:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return protoc.main(
        [
            "protoc",
            f"-I{ROOT / 'protos'}",
            f"-I{resources.files('grpc_tools') / '_proto'}",
            f"--python_out={out}",
            f"--grpc_python_out={out}",
            f"--mypy_out=quiet:{out}",
            # The comments in this set become the OpenAPI description's.
            f"--descriptor_set_out={out / 'intarsia/v1/sources.binpb'}",
            "--include_source_info",
            *sorted(str(path) for path in (ROOT / "protos").rglob("*.proto")),
        ]
    )


if __name__ == "__main__":
    sys.exit(generate(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "services"))

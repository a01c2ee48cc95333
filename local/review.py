#!/usr/bin/env python3
"""Serve a page for listening to the cuts and correcting them. Each change becomes a row of corrections.tsv.

It listens on this machine alone. From another one, forward the port with ssh -L. Ctrl-C ends it.
"""

import signal
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from khumbu import option
from khumbu.cli.main import run_tool
from khumbu.errors import UserError
from khumbu.extras import require_modules
from khumbu.recipe.configuring import locate
from khumbu.recipe.decorators import tool
from khumbu.recipe.running import start_run
from khumbu.settings import values as v
from khumbu.settings.files import settings_file


@tool("work_dir", "recipe")
def review(
    command_line: Mapping[str, Any], port: int = option(0, "the port; by default any free one", v.integer(0, 65535))
) -> None:
    if not settings_file(root := locate(command_line).work_dir).exists():
        raise UserError(f"{root} holds no cuts to review. Is --work-dir right?")
    require_modules(["flask", "pyarrow"])
    from khumbu.review.server import server_for
    from khumbu.review.session import Session

    server, address = server_for(Session(start_run({**command_line, "status": True})), port)
    print(f"review: open {address}")
    print(
        f"review: from another machine, first run ssh -L {server.port}:127.0.0.1:{server.port} with this one's name",
        flush=True,
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    run_tool(review)

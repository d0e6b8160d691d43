"""Prints the figures of docs/performance.md as Markdown rows."""

import argparse
import compileall
import os
import socket
import tempfile
from pathlib import Path

import studio
from tests.benchmark import blame, comparing, targets, wide

PARTS = {
    part.__name__: part
    for part in (
        *(
            targets.saves,
            targets.batches,
            targets.audit,
            targets.latency,
            targets.screen,
            targets.triage,
            targets.under_pytest,
        ),
        *(wide.large_fixtures, wide.editor, wide.shared_instructions, wide.commands, wide.long_history, wide.own_code),
        comparing.comparing,
        *(blame.blame, blame.blame_search),
    )
}

parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--promptfoo", type=os.path.abspath, help="its executable; without it, that peer is left out")
parser.add_argument("--transcripts", type=os.path.abspath, help="a file for `studio import`")
options = parser.parse_args()
if options.promptfoo and [name for _, name in socket.if_nameindex()] != ["lo"]:
    parser.error("promptfoo sends telemetry even when told not to. Run this in a network namespace: see the docs.")

# An installed package has its bytecode; a checkout may not.
compileall.compile_dir(Path(studio.__file__).parent, quiet=1)
with tempfile.TemporaryDirectory() as folder:
    os.environ["STUDIO_CONFIG"] = folder
    runs = [PARTS[name](Path(folder), options.promptfoo) for name in options.parts or PARTS]
    runs += [wide.transcripts(Path(folder), options.transcripts)] if options.transcripts else []
    for run in runs:
        for work, figures, holds in run:
            print(f"| {work} | {figures} |{ {True: ' met |', False: ' **missed** |', None: ''}[holds] }", flush=True)

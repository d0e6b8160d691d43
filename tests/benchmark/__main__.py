"""Prints the figures of docs/performance.md as Markdown rows."""

import argparse
import compileall
import os
import socket
import tempfile
import tomllib
from pathlib import Path

import studio
from tests.benchmark import (
    blame,
    comparing,
    everyday,
    growth,
    instructions,
    judges,
    line_audit,
    own_agents,
    targets,
    typescript,
    wide,
)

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
        *(wide.large_fixtures, wide.shared_instructions, wide.commands, wide.long_history, wide.own_code),
        *(growth.accepting, growth.grid, growth.compare_and_audit, growth.tables, growth.gateway, growth.large_file),
        *(own_agents.agent_saves, own_agents.agent_batches, own_agents.many_suites),
        *(own_agents.without_forks, typescript.mastra, typescript.mastra_memory),
        comparing.comparing,
        everyday.everyday,
        *(blame.blame, blame.blame_search),
        *(judges.judge_errors, judges.judge_audit, line_audit.line_audit),
    )
}
PARTS_ON_TRANSCRIPTS = {
    part.__name__: part
    for part in (
        *(wide.transcripts, growth.importing),
        *(instructions.selected_verdict, instructions.first_break, instructions.whole_suite),
    )
}
NAMES = [*PARTS, *PARTS_ON_TRANSCRIPTS]

parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(NAMES)}; all by default")
parser.add_argument("--promptfoo", type=os.path.abspath, help="its executable; without it, that peer is left out")
parser.add_argument("--transcripts", type=os.path.abspath, help="chat logs, as JSON Lines of `id` and `messages`")
parser.add_argument(
    "--release",
    type=Path,
    action="append",
    default=[],
    help="a checkout of release 0.1.0 or 0.2.0, to compare with; give it once for each",
)
options = parser.parse_args()
names = options.parts or (NAMES if options.transcripts else list(PARTS))
for name in names:
    if name not in NAMES:
        parser.error(f"there is no part `{name}`")
    if name in PARTS_ON_TRANSCRIPTS and not options.transcripts:
        parser.error(f"`{name}` needs --transcripts")
if options.promptfoo and [name for _, name in socket.if_nameindex()] != ["lo"]:
    parser.error("promptfoo sends telemetry even when told not to. Run this in a network namespace: see the docs.")

# An installed package has its bytecode; a checkout may not.
compileall.compile_dir(Path(studio.__file__).parent, quiet=1)
releases = {}
for checkout in options.release:
    compileall.compile_dir(checkout / "studio", quiet=1)
    version = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    releases[version] = os.path.abspath(checkout)
with tempfile.TemporaryDirectory() as folder:
    os.environ["STUDIO_CONFIG"] = folder
    for name in names:
        if name in PARTS:
            run = PARTS[name](Path(folder), options.promptfoo)
        else:
            run = PARTS_ON_TRANSCRIPTS[name](Path(folder), options.transcripts, releases)
        for work, figures, holds in run:
            print(f"| {work} | {figures} |{ {True: ' met |', False: ' **missed** |', None: ''}[holds] }", flush=True)

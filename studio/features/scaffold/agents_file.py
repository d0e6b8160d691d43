"""The block in AGENTS.md that tells a coding agent how to work with the evals."""

import re
from pathlib import Path

from studio.editing.saving import replace_atomically

AGENTS_FILE = "AGENTS.md"
_START = "<!-- eval-studio -->"
_END = "<!-- /eval-studio -->"
BLOCK = f"""\
{_START}
## Evals

The agent's tests are YAML fixtures in `suites/NAME/fixtures/`. `suite.yaml` beside them names the agent.

- `studio run` runs them all, and exits 0 if they pass. Run it after any change to the agent's code or prompts.
- `studio show FIXTURE` explains a failure: the calls, the mocks, the failed checks and the edit behind them.
- `studio run --failed` reruns what did not pass.
- `studio docs fixtures`, `mocks` and `checks` give the format.

**Never weaken a test to get green.** Mend the agent. Do not delete or skip a fixture, loosen a check, change its input
or mocks, or edit `replies/`. `studio compare --base git:HEAD` reports such edits. If a fixture is wrong, ask first.
Use `studio label` only when you are asked to, and give your own name with `--by`.

To add a fixture, write one file, with a mock for each tool that the agent will call, and `studio run` it:

```yaml
input: Refund order A1.
mockTools:
  get_order: {{id: A1, total: 20}} # What the tool returns.
  refund: {{$error: card declined}} # A tool that fails.
gates:
  - calledTool: {{name: refund, mustIncludeParams: {{order_id: A1}}}}
  - didNotCall: send_email
  - includes: A1
  - excludes: refunded
```

If the suite is `scripted`, a fixture also needs the model's replies: `studio docs scripts`.
{_END}
"""
_WRITTEN = re.compile(rf"(?s){_START}(?:(?!{_START}).)*?{_END}(\r?\n)?".encode())


def add_block(path: Path) -> bool:
    """Adds the block or brings it up to date, and says whether the file changed. All else in the file stays."""
    existing = path.read_bytes() if path.exists() else b""
    line_end = b"\r\n" if b"\r\n" in existing else b"\n"
    block = BLOCK.encode().replace(b"\n", line_end)
    updated, count = _WRITTEN.subn(lambda _: block, existing, count=1)
    if not count:
        gap = line_end if existing.endswith(b"\n") else line_end * 2
        updated = existing + gap + block if existing else block
    if updated != existing:
        replace_atomically(path, updated)
    return updated != existing

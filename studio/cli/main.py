"""The command line."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from studio.domain import limits
from studio.domain.case_ids import combine_variants
from studio.domain.memory import collect_less
from studio.domain.problems import StudioError
from studio.domain.settings import Settings
from studio.domain.text import suggest, visible
from studio.reports.terminal import ReportFiles, guard_output, progress_line

F = TypeVar("F", bound=Callable[..., Any])
_REPORT = click.Path(dir_okay=False, allow_dash=True)
_FOLDER = click.Path(file_okay=False)

_paths = click.argument("paths", nargs=-1, type=click.Path(exists=True))
_keyword = click.option("-k", "keyword", metavar="TEXT", help="Only fixtures whose id holds TEXT.")
_tags = click.option(
    "--tag", "tags", multiple=True, metavar="TAG", help="Only fixtures with this tag. Repeat it for any of several."
)
_concurrency = click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Run N conversations at once.")
_max_calls = click.option("--max-calls", type=click.IntRange(0), metavar="N", help="Send at most N requests.")
_fresh = click.option("--fresh", is_flag=True, help="Ignore stored replies.")
_offline = click.option("--offline", is_flag=True, help="Use stored replies only.")
_json = click.option("--json", "json_file", type=_REPORT, help="Write the JSON report; - is standard output.")


class _Commands(click.Group):
    """Sends anything that is not a command to `open`, and turns errors into exit statuses."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "--help", "-h", "--version"):
            if args and not args[0].startswith("-") and not os.path.exists(args[0]):
                raise click.UsageError(visible(f"`{args[0]}` is no command or path. {suggest(args[0], self.commands)}"))
            args = ["open", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except KeyboardInterrupt:
            progress_line.clear()
            ctx.exit(130)
        except (StudioError, OSError) as error:
            progress_line.clear()
            click.echo(visible(f"Error: {error}"), err=True)
            ctx.exit(2)


def _options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Joins click's decorators into one, keeping their order in the help."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _trials(help: str) -> Callable[[F], F]:
    return click.option("--trials", type=click.IntRange(1, limits.TRIALS), metavar="N", help=help)


def _selection_options(function: F) -> F:
    """Adds the options that choose the fixtures, the model and the number of trials."""
    return _options(
        _paths,
        click.option(
            "--model",
            "models",
            multiple=True,
            metavar="PROVIDER:NAME",
            help="Use this model, or `scripted`, in place of the suites'. Repeat it to run several.",
        ),
        click.option(
            "--variant",
            "variants",
            multiple=True,
            metavar="NAME",
            help="Run this variant of the suites' agents, or `default`. Repeat it to run several.",
        ),
        _keyword,
        _tags,
        _trials("Run each fixture N times."),
    )(function)


def _running_options(function: F) -> F:
    """Adds the options of the commands that may call a model."""
    return _options(
        _selection_options,
        _concurrency,
        _max_calls,
        click.option("--fresh", is_flag=True, help="Ignore stored replies; when watching, for the first run."),
        _offline,
        click.option("--poll", is_flag=True, help="Poll for changes, where the system gives no file events."),
    )(function)


def _settings(options: dict[str, Any]) -> Settings:
    if options.get("fresh") and options.get("offline"):
        raise click.UsageError("--fresh ignores stored replies and --offline needs them; pass one.")
    settings = msgspec.convert(options, Settings)
    if "models" in options:
        settings.model, settings.variants = combine_variants(settings.variants, options["models"])
    if settings.variants:
        from studio.loading.discovery import discover
        from studio.loading.variants import refuse_unknown_variants

        refuse_unknown_variants(settings.variants, discover(settings.paths, None).fixtures.values())
    return settings


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="eval-studio")
def commands() -> None:
    """Evals for tool-calling agents, rerun as you save.

    With no command, it opens the UI, as `studio open` does. In a new project, begin with `studio init`.
    """


@commands.command("open")
@_running_options
def open_studio(**options: Any) -> int:
    """Open the UI, to run, watch and edit. The default command.

    Each of PATHS is a project, a suite, a folder or a fixture.
    """
    from studio.ui.launch import launch

    return launch(_settings(options))


@commands.command()
@_running_options
@click.option("--watch", is_flag=True, help="Run again on each save.")
@click.option("--failed", is_flag=True, help="Only fixtures whose latest result did not pass.")
@click.option("--means", is_flag=True, help="Also give each check's mean score.")
@_json
@click.option("--junit", "junit_file", type=_REPORT, help="Write JUnit XML.")
@click.option("--markdown", "markdown_file", type=_REPORT, help="Write a Markdown summary.")
def run(
    watch: bool,
    failed: bool,
    means: bool,
    json_file: str | None,
    junit_file: str | None,
    markdown_file: str | None,
    **options: Any,
) -> int:
    """Run without the UI.

    Each of PATHS is a project, a suite, a folder or a fixture. Exits 0 if all passed, 2 on any error, else 1.
    """
    from studio.cli.run import RunOptions, run_fixtures

    if watch and failed:
        raise click.UsageError("--failed runs once, and --watch reruns whatever a save affects; pass one.")
    files = ReportFiles(json_file, junit_file, markdown_file)
    return run_fixtures(_settings(options), files, RunOptions(watch, failed, means))


@commands.command()
@click.argument("fixture")
@click.option("--request", type=click.IntRange(1), metavar="N", help="Print the exact Nth request, as JSON.")
@click.option("--trial", type=click.IntRange(1), metavar="N", help="Show the Nth trial, not the first that failed.")
def show(fixture: str, request: int | None, trial: int | None) -> None:
    """Print a fixture's latest result, with no model call.

    FIXTURE is a path or an id. It gives the turns, the calls, the mock that answered each, and the failed checks.
    """
    from studio.features.show.command import show_result

    show_result(fixture, trial, request)


@commands.command()
@click.argument("topic", required=False)
@click.option("--all", "is_whole", is_flag=True, help="Print the topic with all its sections.")
def docs(topic: str | None, is_whole: bool) -> None:
    """Read the manual: fixtures, mocks, checks and more.

    TOPIC is a page, a section, or a link such as mocks.md#patterns. Without it, the topics are listed.
    """
    from studio.features.manual.command import show_topic

    show_topic(topic, is_whole)


@commands.command("compare")
@_paths
@click.option("--base", required=True, metavar="SIDE", help="A variant's name, PROVIDER:MODEL or git:REV.")
@click.option("--head", metavar="SIDE", help="The other side. By default, the working tree's agent.")
@click.option("--model", metavar="PROVIDER:NAME", help="Use this model on each side that is not itself a model.")
@_keyword
@_tags
@_trials("Screen with N trials a side, not one.")
@_concurrency
@_max_calls
@_fresh
@_offline
@_json
@click.option("--markdown", "markdown_file", type=_REPORT, help="Write Markdown for a pull request.")
@click.option(
    "--allow-rewritten",
    metavar="PATTERN",
    multiple=True,
    help="Accept these rewritten fixtures, once a person has reviewed them. `*` matches anything.",
)
def compare_agents(
    base: str, head: str | None, json_file: str | None, markdown_file: str | None, **options: Any
) -> int:
    """Tell a real change between two agents from noise.

    Exits 1 if a fixture broke or was rewritten to hide a failure, or if the suite is worse, and 2 on an error.
    """
    from studio.features.compare.command import compare_sides

    return compare_sides(_settings(options), base, head, ReportFiles(json_file, markdown=markdown_file))


@commands.command()
@_selection_options
def check(**options: Any) -> int:
    """Validate files, with no model call."""
    from studio.features.check.command import check_files

    return check_files(_settings(options))


@commands.command()
@_selection_options
@click.option("--instructions", is_flag=True, help="Find which lines of the instructions the fixtures test.")
@click.option("--judges", is_flag=True, help="Test each judge against the labels, and say what to label next.")
@click.option("--second", metavar="PROVIDER:NAME", help="With --judges: ask this model too, to find disagreements.")
@click.option(
    "--random", "draw", type=click.IntRange(1), metavar="N", help="With --judges: draw N to label, for a rate."
)
@_concurrency
@_max_calls
@_fresh
@_offline
@_json
def audit(
    instructions: bool, judges: bool, second: str | None, draw: int | None, json_file: str | None, **options: Any
) -> int:
    """List the faults that passing fixtures would not notice.

    Run the fixtures first. By itself it calls no model. Exits 0 whatever it finds, and 2 on an error.
    """
    if (second or draw) and not judges:
        raise click.UsageError("--second and --random go with --judges.")
    if second and draw:
        raise click.UsageError("--second chooses what to label, and --random leaves that to chance; pass one.")
    if instructions and judges:
        raise click.UsageError("--instructions and --judges are two audits; pass one.")
    if instructions:
        from studio.features.instruction_audit.command import audit_instructions

        return audit_instructions(_settings(options), json_file)
    if judges:
        from studio.features.judges.command import audit_judges

        return audit_judges(_settings(options), second, draw, json_file)
    if options["fresh"]:
        raise click.UsageError("This audit calls no model, so it cannot be --fresh.")
    from studio.features.audit.command import audit_fixtures

    return audit_fixtures(_settings(options), json_file)


@commands.command()
@click.argument("fixture")
@click.argument("verdict", type=click.Choice(["pass", "fail"]))
@click.option("--check", metavar="LABEL", help="Which of several judges: its label, a part of that, or its number.")
@click.option(
    "--trial", type=click.IntRange(1), metavar="N", help="Label the Nth trial, not the one that `show` prints."
)
@click.option("--note", metavar="TEXT", help="Say why.")
@click.option("--by", metavar="NAME", help="Who made the label, if not git's user.name.")
def label(fixture: str, **label: Any) -> None:
    """Say whether a judge should pass a fixture's latest conversation.

    FIXTURE is a path or an id. The label is saved in the suite's labels/, for you to commit.
    """
    from studio.features.judges.command import label_conversation

    label_conversation(fixture, **label)


@commands.command()
@click.argument("folder", default=".", type=_FOLDER)
def init(folder: str) -> int:
    """Write a starter project that passes without a key. Overwrites nothing.

    If the project has an agent, it offers to attach that. It adds a short block for coding agents to AGENTS.md.
    """
    from studio.cli.writing import write_starter

    return write_starter(folder)


@commands.command()
@click.argument("agent", required=False, metavar="[SUITE | TARGET]")
@click.option("--yes", is_flag=True, help="Accept what it proposes, without asking.")
@click.option(
    "--json", "json_file", type=_REPORT, help="List the tools as JSON and change nothing; - is standard output."
)
def attach(agent: str | None, yes: bool, json_file: str | None) -> int:
    """Attach your own agent, and list how each of its tools is replaced.

    TARGET is an agent, as module:name in Python or FILE#EXPORT in TypeScript. Without it, the project is searched.
    It starts the agent and calls no model.
    Once you confirm, it writes the suite and a first fixture.
    """
    from studio.cli.writing import attach_agent

    return attach_agent(agent, yes, json_file)


@commands.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a new suite. Overwrites nothing.

    It has instructions, a mocked tool and a fixture that passes.
    """
    from studio.cli.writing import write_suite

    write_suite(name)


@commands.command()
@click.argument("folder", required=False, type=_FOLDER)
def schema(folder: str | None) -> None:
    """Write JSON Schemas for editors.

    They go to FOLDER, or to schemas/ in the project.
    """
    from studio.cli.writing import write_schemas

    write_schemas(folder)


@commands.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--suite", required=True, type=_FOLDER, help="The suite's folder, such as suites/support.")
def import_(file: str, suite: str) -> int:
    """Turn logs of conversations into a suite. Overwrites nothing."""
    from studio.cli.writing import import_file

    return import_file(file, suite)


@commands.command()
@click.option("--pin", metavar="RUN", help="Make this run's results, or the `latest`, the baseline of their fixtures.")
@click.option("--unpin", is_flag=True, help="Drop the baseline of every fixture.")
@click.option("-n", "count", default=20, type=click.IntRange(1), metavar="N", help="List the last N runs, not 20.")
def history(pin: str | None, unpin: bool, count: int) -> None:
    """List earlier runs, or pin one as the baseline."""
    from studio.features.history.command import show_history

    show_history(pin, unpin, count)


@commands.command()
@click.argument("old", required=False)
@click.argument("new", default="latest")
def diff(old: str | None, new: str) -> int:
    """List what changed between two runs. Exits 1 if a fixture broke.

    Each is a JSON report, a run's number, or each fixture's `latest`, `previous` or `baseline` result. By default:
    each fixture's baseline against its latest.
    """
    from studio.features.history.command import show_diff

    return show_diff(old, new)


@commands.command()
@click.argument("fixture")
@click.option("--base", required=True, metavar="git:REV", help="A revision in which the fixture passes.")
@click.option("--model", metavar="PROVIDER:NAME", help="Use this model on both sides, in place of the suite's.")
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Blame this variant of the agent.")
@_concurrency
@_max_calls
@_fresh
@_offline
@_json
def blame(fixture: str, base: str, json_file: str | None, **options: Any) -> int:
    """Find the changed lines that broke a fixture. Exits 1 if it names none.

    FIXTURE is a path or an id. It usually takes about 25 conversations, and at most 120.
    """
    from studio.features.blame.command import blame_fixture

    return blame_fixture(fixture, base, _settings(options), json_file)


@commands.command()
@_selection_options
def export(**options: Any) -> int:
    """Write the replies that the fixtures use, for you to commit.

    They go to replies/, and `studio run --offline` replays them without a key.
    """
    from studio.features.stored_replies.export import export_replies

    return export_replies(_settings(options))


@commands.command()
@click.option("--yes", is_flag=True, help="Do not ask first.")
def prune(yes: bool) -> None:
    """Delete the stored replies that no fixture uses now."""
    from studio.features.stored_replies.prune import prune_replies

    prune_replies(yes)


def main() -> None:
    collect_less()
    guard_output()
    commands(prog_name="studio")

"""Loads a suite: its agent, and the defaults of its fixtures."""

import os

from studio.domain.case_ids import parts_of
from studio.domain.events import SCRIPTED
from studio.domain.suite import Tool
from studio.domain.values import Json
from studio.loading.checks import place_checks, resolve_checks
from studio.loading.discovery import SUITE_FILE
from studio.loading.documents import Document
from studio.loading.files import Dependent, FileTracker
from studio.loading.mentions import collect_mentions, refuse_wrong_mentions
from studio.loading.mocks import load_environment, prepare_mocks
from studio.loading.own_agents import load_own_code, refuse_unproven_gates, refuse_what_the_agent_cannot_do
from studio.loading.project import LoadedProject
from studio.loading.references import LoadedSuite, References, UserCode, is_script
from studio.loading.routes import ModelChoice, gateway_routes, model_choice
from studio.loading.specs import SuiteSpec
from studio.loading.tool_files import read_tool_file
from studio.loading.variants import apply_variant


async def _load_tools(references: References) -> None:
    """Adds the agent's tools and its output schema to the suite."""
    suite = references.suite
    if isinstance(suite.agent.tools, str):
        with suite.source.at("agent", "tools"):
            suite.tools = read_tool_file(references.document(suite.agent.tools))
    for name, spec in suite.agent.written_tools.items():
        tool = Tool(name, spec.description, cap=spec.max_executions, max_repeats=spec.max_repeats, strict=spec.strict)
        tool.read_only = spec.read_only
        tool.gated = spec.gated
        suite.tools[name] = tool
        with suite.source.at("agent", "tools", name, "inputSchema"):
            tool.input_schema = await references.schema(spec.input_schema)
        with suite.source.at("agent", "tools", name, "outputSchema"):
            tool.output_schema = await references.schema(spec.output_schema, "output_schema")
            if isinstance(spec.output_schema, str) and is_script(spec.output_schema):
                tool.output_export = references.script_export(spec.output_schema)
    with suite.source.at("agent", "structuredOutput"):
        suite.output_schema = await references.schema(suite.agent.structured_output)


def agent_part(written: Json) -> Json:
    """Of a suite.yaml: without the mocks, the checks and the other defaults of its fixtures."""
    if not isinstance(written, dict):
        return written
    return {key: value for key, value in written.items() if key in ("agent", "variants")}


async def load_suite(
    folder: str,
    project: LoadedProject,
    files: FileTracker,
    code: UserCode,
    model: str | None,
    variant: str | None = None,
    *,
    agent_only: bool = False,
) -> tuple[LoadedSuite, ModelChoice | None]:
    """Also gives the suite's choice of models, when a fixture's tier may replace them.

    A variant that the suite does not declare leaves the agent as it is.
    """
    declared, variant_model = parts_of(variant)
    model = variant_model or model
    project.check_override(model)
    dependent = Dependent("suite", folder, project.root, variant)
    document = Document.read(os.path.join(folder, SUITE_FILE), files, dependent)
    written = document.parse()
    if agent_only:
        written = agent_part(written)
    spec = document.validate(SuiteSpec, written)
    if declared in spec.variants:
        spec.agent, declared_model, document = apply_variant(declared, written, document)
        if declared_model not in (None, SCRIPTED):
            with document.at("agent", "model"):
                project.split_model(declared_model)
        model = model or declared_model
    suite = LoadedSuite(folder=folder, project=project, source=document, agent=spec.agent, spec=spec, variant=variant)
    suite.model_is_forced = model is not None
    references = References(suite, files, code, dependent)

    choice = None
    if spec.agent.instructions:
        with document.at("agent", "instructions"):
            instructions = references.document(spec.agent.instructions)
        suite.instructions = instructions.text
        suite.instructions_file = instructions.file
        choice = await model_choice(references)
    else:
        load_own_code(references)
        suite.routes = gateway_routes(suite, model)
    suite.max_steps = spec.max_steps or (choice and choice.max_steps) or suite.max_steps
    await _load_tools(references)
    if choice:
        suite.routes = choice.routes(model)
    suite.agent_files = files.read_by(dependent) - files.private
    if spec.response_patcher:
        with document.at("responsePatcher"):
            suite.patcher = references.code_name(spec.response_patcher)
            await references.call("function", suite.patcher)

    suite.environment = await load_environment(spec.environment, document, references)
    suite.mocks = await prepare_mocks(spec.mock_tools, document, references)
    suite.checks = place_checks(spec, None, document, spec.passing_threshold)
    suite.scorers = await resolve_checks(suite.checks, document, references)
    refuse_what_the_agent_cannot_do(suite.agent, suite.mocks, suite.checks, document)
    suite.mentions = collect_mentions(suite.mocks, suite.checks)
    if not agent_only:
        refuse_unproven_gates(references)
    if not spec.agent.is_own:
        refuse_wrong_mentions(suite.mentions, suite.tools, document)
    return suite, choice

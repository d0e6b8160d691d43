"""Hands each request to its handler, and sends back the response."""

from typing import TypeVar, assert_never

import msgspec

from studio.domain.problems import Invalid, StudioError
from studio.domain.values import encode
from studio.editing.drafts import FileEdit
from studio.worker import requests
from studio.worker.edit_service import EditService
from studio.worker.relay import Relay
from studio.worker.service import Service
from studio.worker.steered import SteeredServices
from studio.worker.updates import Response

T = TypeVar("T")


def _response(request: requests.Request[T], value: T) -> T:
    """Has mypy check that a handler gives the type that its request names."""
    return value


def _rerun_once(paths: list[str], service: Service) -> None:
    """Takes the files as one change, before the watcher can report them a few at a time."""
    service.on_paths(set(paths))
    service.saved(paths[0])  # While paused, that change was held, and any of its paths releases it all.


async def _handle(
    request: requests.AnyRequest, service: Service, edits: EditService, steered: SteeredServices
) -> object:
    match request:
        case requests.Focus():
            service.focus(request.key)
        case requests.Run():
            service.run(request.keys, request.cause, request.fresh, request.trials)
        case requests.Saved():
            service.saved(request.path)
        case requests.Cancel():
            service.cancel()
        case requests.Confirm():
            service.confirm()
        case requests.Blame():
            await service.blaming.run(request.key)
        case requests.Pause():
            service.pause(request.is_paused)
        case requests.StopRunning():
            return _response(request, service.stop_running())
        case requests.FinishPaidCalls():
            await service.finish_paid_calls()
        case requests.AbandonCalls():
            await service.abandon_calls()
        case requests.AnswerQuestion():
            service.answer(request.is_approved)
        case requests.ListModels():
            return _response(request, service.models(request.key))
        case requests.SwitchModel():
            service.switch_model(request.model)
        case requests.ListVariants():
            return _response(request, service.variants())
        case requests.SwitchVariants():
            service.switch_variants(request.variants)
        case requests.GetBaseline():
            return _response(request, service.baseline(request.key))
        case requests.GetHandoff():
            return _response(request, service.handoff(request.keys))
        case requests.ListPastResults():
            return _response(request, service.past_results(request.key))
        case requests.GetPastResult():
            return _response(request, service.past_result(request.key, request.result_id))
        case requests.Pin():
            service.pin(request.key, request.run)
        case requests.GetExchange():
            return _response(request, service.exchange(request.key, request.reference))
        case requests.ListFiles():
            return _response(request, edits.files_of(request.key))
        case requests.FindProblems():
            return _response(request, await edits.problems(request.key, request.path, request.text))
        case requests.DraftFix():
            return _response(request, await edits.fix(request.key, request.trial, request.event))
        case requests.DraftGate():
            return _response(request, await edits.gate(request.key, request.trial, request.event))
        case requests.DraftFrozenTurns():
            return _response(request, await edits.freeze(request.key, request.trial))
        case requests.DraftCheck():
            return _response(request, await edits.check(request.key, request.survivor))
        case requests.TryMessage():
            result = await edits.try_message(request.key, request.after_turn, request.text, request.model)
            return _response(request, result)
        case requests.KeepMessage():
            return _response(request, await edits.keep_message(request.key, request.new_name))
        case requests.CheckResult():
            await steered.forks.check_result(request.key, request.name, request.result)
        case requests.RunFork():
            return _response(request, await steered.forks.run(request.fork, request.group, request.size))
        case requests.StopForks():
            steered.forks.stop(request.group)
        case requests.KeepFork():
            return _response(request, await steered.forks.keep(request.fork, request.trial, request.new_name))
        case requests.NeedsModel():
            return _response(request, await steered.talks.needs_model(request.key))
        case requests.StartTalk():
            steered.talks.start(request.talk)
        case requests.ContinueTalk():
            steered.talks.go_on(request.talk)
        case requests.WatchTalk():
            return _response(request, await steered.talks.watch(request.version))
        case requests.StopTalk():
            steered.talks.stop()
        case requests.KeepTalk():
            return _response(request, await steered.talks.keep(request.key, request.events, request.name))
        case requests.DraftFixture():
            return _response(request, await edits.new_fixture(request.key, request.name, request.is_copy))
        case requests.DraftAcceptance():
            return _response(request, await edits.bulk.accept(request.keys, request.unsaved, request.causes_only))
        case requests.DraftTag():
            return _response(request, edits.bulk.tag(request.keys, request.unsaved, request.tag, request.is_removal))
        case requests.DraftSkip():
            return _response(request, await edits.bulk.skip(request.keys, request.unsaved, request.reason))
        case requests.DraftMocks():
            return _response(request, await edits.bulk.keep_mocks(request.key, request.unsaved))
        case requests.SaveEdits():
            _rerun_once(edits.bulk.save(request.draft_id, request.keys), service)
        case requests.UndoEdits():
            paths = edits.bulk.undo(request.unsaved)
            _rerun_once(paths, service)
            return _response(request, len(paths))
        case requests.CreateSuite():
            return _response(request, edits.new_suite(request.root, request.name))
        case _:
            assert_never(request)
    return None


async def serve(
    envelope: requests.Envelope, service: Service, edits: EditService, steered: SteeredServices, relay: Relay
) -> None:
    """Carries out one request. If it fails and nobody waits for it, the error goes out as a notice."""
    value = None
    error = None
    try:
        value = await _handle(envelope.request, service, edits, steered)
    except (StudioError, Invalid, OSError) as refusal:
        error = str(refusal)
    except Exception as bug:
        error = f"That did not work: {bug!r}"
    if envelope.ticket is not None:
        if not isinstance(value, FileEdit):  # That is a file's text, which must be saved as it is.
            value = relay.session.redacted(value)
        relay.send(Response(envelope.ticket, msgspec.Raw(encode(value)), relay.session.redacted(error)), 0)
    elif error:
        relay.notice(error)

"""The last changes to a request, which depend on its model or on its whole history."""

from studio.domain.values import Json
from studio.wire.accepted import NO_SIGNATURE, is_before_gemini_3
from studio.wire.google.spelling import parts_of


def _sign_first_call(parts: list[Json]) -> None:
    """Gemini 3 refuses a step whose first call has no signature."""
    calls = [part for part in parts if "functionCall" in part]
    if calls:
        calls[0].setdefault("thoughtSignature", NO_SIGNATURE)


def _move_files_out_of_results(parts: list[Json]) -> None:
    """Earlier models take files only beside the results."""
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    for result in results:
        parts += result.pop("parts", [])


def finish_request(request: dict[str, Json]) -> None:
    """Changes it in place. Its `model` was there for the hash alone, since the address names that."""
    is_earlier_model = is_before_gemini_3(request.pop("model"))
    instructions = []
    contents = []
    for content in request["contents"]:
        if content["role"] == "system":
            instructions += content["parts"]
            continue
        contents.append(content)
        if is_earlier_model:
            _move_files_out_of_results(content["parts"])
        else:
            _sign_first_call(content["parts"])
    if instructions:
        request["systemInstruction"] = {"parts": parts_of(request.get("systemInstruction")) + instructions}
    request["contents"] = contents or [{"role": "user", "parts": [{"text": ""}]}]

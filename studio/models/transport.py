"""One request over HTTP, through the openai SDK. Imported at the first live call, since the SDK loads slowly."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import openai

from studio.domain import limits
from studio.domain.providers import Provider
from studio.domain.text import without_half_characters
from studio.domain.values import Json, decode, encode
from studio.models.faults import ProviderFault, status_fault, stream_fault
from studio.models.request import Request
from studio.wire.base import StreamReader
from studio.wire.errors import STREAMED_SO_FAR, error_in, read_outcome
from studio.wire.registry import WIRES
from studio.wire.values import BadReply

if TYPE_CHECKING:
    import httpx2 as httpx
else:
    # The SDK is built on httpx up to version 2, and on httpx2 from version 3.
    httpx = import_module(openai.DefaultAsyncHttpxClient.__base__.__module__.partition(".")[0])

# Before 2.16, the SDK takes bytes as `body`.
_BYTES_KEYWORD = "content" if "content" in signature(openai.AsyncOpenAI.post).parameters else "body"
_CONNECT_SECONDS = 5
_TOO_LARGE = f"the reply is larger than the limit of {limits.REPLY_BYTES // 2**20} MB"
# A stream spends a few hundred bytes on each token.
_STREAM_OVERHEAD = 8


class _SdkClient(openai.AsyncOpenAI):
    """Sends just the headers chosen here. The SDK's own would describe this machine, and give any server the
    organization, project and custom headers that the environment holds for OpenAI."""

    def __init__(self, provider: Provider) -> None:
        address = urlsplit(provider.url)
        super().__init__(
            base_url=address._replace(query="").geturl(),
            api_key="unused",
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(
                follow_redirects=False,  # A redirect would carry a custom key header to another host.
                verify=address.scheme == "https",  # Plain HTTP has no use for certificates, which load slowly.
            ),
        )
        headers: dict[str, str | openai.Omit] = {"Content-Type": "application/json", "User-Agent": "eval-studio"}
        if provider.name == "openai" and not provider.is_from_dotenv:
            headers |= {name: value for name, value in super().default_headers.items() if "X-Stainless" not in name}
        self._chosen = headers | WIRES[provider.spec.api].headers | provider.spec.headers

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return self._chosen


class _Events(openai.AsyncStream[object]):
    """Tells a stream that was closed with `[DONE]` from one that just stopped."""

    is_done = False

    async def _iter_events(self) -> AsyncIterator[Json]:
        async for event in super()._iter_events():
            self.is_done = event.data.startswith("[DONE]")
            if event.data.strip():  # Some servers keep the connection alive with empty events.
                yield event


def _is_outcome(response: httpx.Response) -> bool:
    with suppress(ValueError):
        body = decode(response.content)
        return response.status_code == 400 and isinstance(body, dict) and read_outcome(body) is not None
    return False


def _failed_stream(request: Request, reader: StreamReader, error: dict[str, Json]) -> Json:
    """The body for a stream that ends in the model's outcome. Raises ProviderFault for any other error."""
    body: dict[str, Json] = {"error": error, STREAMED_SO_FAR: None}
    if read_outcome(body) is None:
        raise stream_fault(request.route, error)
    if request.wire.end_of_stream:
        reader.add(request.wire.end_of_stream)
        with suppress(BadReply):
            body[STREAMED_SO_FAR] = reader.body()
    return body


def _key_headers(provider: Provider) -> dict[str, str | openai.Omit]:
    """For each request, which is the only place where the SDK lets Authorization be left out."""
    name = provider.spec.api_key_header or WIRES[provider.spec.api].key_header
    key = provider.key
    if key and name.lower() == "authorization":
        return {"Authorization": f"Bearer {key}"}
    declared = {name.title(): value for name, value in provider.spec.headers.items()}
    headers: dict[str, str | openai.Omit] = {"Authorization": declared.get("Authorization", openai.omit)}
    if key:
        headers[name] = key
    return headers


def _in_words(error: BaseException) -> str:
    """Some errors of a connection have no text."""
    return str(error) or type(error).__name__


def _encode_assembled(body: Json) -> bytes:
    try:
        return encode(body)
    except UnicodeEncodeError:
        # Once escaped, halves of a character that came in two chunks are a pair again, and lone ones are replaced.
        return encode(decode(json.dumps(body)))


class Transport:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._client = _SdkClient(provider)
        # In full, which spares the SDK joining it to the base for every request.
        self._url = str(self._client.base_url).rstrip("/")
        self._query = urlencode(parse_qsl(urlsplit(provider.url).query))
        self._headers = _key_headers(provider)

    async def close(self) -> None:
        await self._client.close()

    async def send(self, request: Request, on_text: Callable[[str], None] | None) -> bytes:
        """The reply's body; streamed, if there is `on_text`. Raises ProviderFault or BadReply."""
        provider = self._provider
        try:
            async with asyncio.timeout(provider.spec.timeout):
                return await self._exchange(request, on_text)
        except TimeoutError:
            raise ProviderFault(f"no reply within the timeout of {provider.spec.timeout:g} s", transient=True) from None
        except openai.APIStatusError as error:
            response = error.response
            if not request.side_path and _is_outcome(response):
                return response.content
            raise status_fault(request.route, response.status_code, response.headers, response.text[:100_000]) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__
            unreachable = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            raise ProviderFault(
                f"cannot reach {provider.endpoint}: {_in_words(cause or error)}", True, unreachable=unreachable
            ) from None
        except (openai.APIError, httpx.HTTPError, OSError) as error:
            raise ProviderFault(f"the reply broke off: {_in_words(error)}", transient=True) from None

    async def _exchange(self, request: Request, on_text: Callable[[str], None] | None) -> bytes:
        streams = on_text is not None
        content = request.body(streams)
        url = self._url + request.path(streams)
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        payload: dict[str, Any] = {_BYTES_KEYWORD: content}
        response = await self._client.post(
            url,
            cast_to=httpx.Response,
            stream=True,
            options={"headers": self._headers | request.headers},
            **payload,
        )
        try:
            if on_text and "event-stream" in response.headers.get("content-type", ""):
                return await self._read_stream(request, response, on_text)
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limits.REPLY_BYTES:
                    raise ProviderFault(_TOO_LARGE)
            return bytes(body)
        finally:
            await response.aclose()

    async def _read_stream(self, request: Request, response: httpx.Response, on_text: Callable[[str], None]) -> bytes:
        try:
            body = _encode_assembled(await self._assemble(request, response, on_text))
        except BadReply:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise BadReply(str(error)) from None
        if len(body) > limits.REPLY_BYTES:
            raise ProviderFault(_TOO_LARGE)
        return body

    async def _assemble(self, request: Request, response: httpx.Response, on_text: Callable[[str], None]) -> Json:
        reader = request.wire.stream_reader()
        events = _Events(cast_to=object, response=response, client=self._client)
        try:
            async for event in events:
                if response.num_bytes_downloaded > limits.REPLY_BYTES * _STREAM_OVERHEAD:
                    raise ProviderFault(_TOO_LARGE)
                if error := error_in(event):
                    return _failed_stream(request, reader, error)
                if text := reader.add(event):
                    on_text(without_half_characters(text))
        except openai.APIError as raised:
            # The SDK raises this for an event with an `error`, and for a broken connection.
            error = error_in({"error": raised.body})
            if error is None:
                raise
            return _failed_stream(request, reader, error)
        if events.is_done and request.wire.end_of_stream:
            reader.add(request.wire.end_of_stream)
        return reader.body()

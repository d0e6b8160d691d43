"""One request over HTTP, through the openai SDK. Imported at the first live call, since the SDK loads slowly."""

import asyncio
import os
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from studio.domain import limits
from studio.domain.values import encode
from studio.loading.project import Provider
from studio.models.faults import Fault, status_fault
from studio.models.messages import BadReply
from studio.models.request import Request
from studio.models.wire import WIRES

_CONNECT_SECONDS = 5
_TOO_LARGE = f"the reply is larger than the limit of {limits.REPLY_BYTES // 2**20} MB"
# A stream spends a few hundred bytes on each token.
_STREAM_OVERHEAD = 8


def _headers(provider: Provider) -> dict[str, str | openai.Omit]:
    headers: dict[str, str | openai.Omit] = {}
    if provider.name != "openai":
        # The SDK would send these from the environment to any server.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)], openai.omit)
    headers["Authorization"] = openai.omit
    if provider.key:
        name = provider.spec.api_key_header
        headers |= (
            {"Authorization": f"Bearer {provider.key}"} if name.lower() == "authorization" else {name: provider.key}
        )
    return headers | provider.spec.headers


class Transport:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        address = urlsplit(provider.url)
        headers = _headers(provider)
        # The SDK accepts a missing Authorization only when each request omits it.
        self._options: openai.RequestOptions = {"headers": {"Authorization": headers["Authorization"]}}
        self._client = openai.AsyncOpenAI(
            base_url=address._replace(query="").geturl(),
            api_key="unused",
            default_headers=headers,  # type: ignore[arg-type]
            default_query=dict(parse_qsl(address.query)),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            # A redirect would carry a custom key header to another host.
            http_client=openai.DefaultAioHttpClient(follow_redirects=False),
        )

    async def close(self) -> None:
        await self._client.close()

    async def send(self, request: Request, on_text: Callable[[str], None] | None) -> bytes:
        """The reply's body; streamed, if there is `on_text`. Raises Fault or BadReply."""
        provider = self._provider
        try:
            async with asyncio.timeout(provider.spec.timeout):
                return await self._exchange(request, on_text)
        except TimeoutError:
            raise Fault(f"no reply within the timeout of {provider.spec.timeout:g} s", transient=True) from None
        except openai.APIStatusError as error:
            response = error.response
            raise status_fault(request.route, response.status_code, response.headers, response.text[:100_000]) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__
            unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise Fault(f"cannot reach {provider.endpoint}: {cause or error}", True, unreachable=unreachable) from None
        except (openai.APIError, httpx2.HTTPError, OSError) as error:
            raise Fault(f"the reply broke off: {error or type(error).__name__}", transient=True) from None

    async def _exchange(self, request: Request, on_text: Callable[[str], None] | None) -> bytes:
        wire = WIRES[self._provider.spec.api]
        content = request.body(stream=on_text is not None)
        response = await self._client.post(
            wire.path, content=content, cast_to=httpx2.Response, stream=True, options=self._options
        )
        try:
            if on_text and "event-stream" in response.headers.get("content-type", ""):
                return await self._read_events(response, on_text)
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limits.REPLY_BYTES:
                    raise Fault(_TOO_LARGE)
            return bytes(body)
        finally:
            await response.aclose()

    async def _read_events(self, response: httpx2.Response, on_text: Callable[[str], None]) -> bytes:
        assembly = WIRES[self._provider.spec.api].assembly()
        try:
            async for event in openai.AsyncStream(cast_to=object, response=response, client=self._client):
                if response.num_bytes_downloaded > limits.REPLY_BYTES * _STREAM_OVERHEAD:
                    raise Fault(_TOO_LARGE)
                if text := assembly.add(event):
                    on_text(text)
            body = encode(assembly.body())
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise BadReply(str(error)) from None
        if len(body) > limits.REPLY_BYTES:
            raise Fault(_TOO_LARGE)
        return body

"""Reads a file of trusted certificates when TLS first needs it, and not when a client is made.

That read takes longer than the rest of a replayed conversation, and the gateway needs no TLS.
"""

import os
import ssl
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

_NEEDING_THEM = ("wrap_socket", "wrap_bio", "get_ca_certs", "cert_store_stats")


def _is_the_usual_bundle(path: object) -> bool:
    """Any other is read at once, so that a mistake in it is raised where it would be in production."""
    if not isinstance(path, str) or not os.path.isfile(path):
        return False
    return path == os.environ.get("SSL_CERT_FILE") or path.endswith(os.path.join("certifi", "cacert.pem"))


def defer_certificates() -> None:
    context_class: Any = ssl.SSLContext
    load = context_class.load_verify_locations
    unread: WeakKeyDictionary[ssl.SSLContext, list[str]] = WeakKeyDictionary()

    def load_later(context: ssl.SSLContext, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if capath is None and cadata is None and _is_the_usual_bundle(cafile):
            unread.setdefault(context, []).append(cafile)
        else:
            load(context, cafile, capath, cadata)

    def after_loading(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def load_and_call(context: ssl.SSLContext, *args: Any, **keywords: Any) -> Any:
            for path in unread.get(context, ()):
                load(context, path)
            unread.pop(context, None)  # Only now, since another thread may be connecting too.
            return method(context, *args, **keywords)

        return load_and_call

    context_class.load_verify_locations = load_later
    for name in _NEEDING_THEM:
        setattr(context_class, name, after_loading(getattr(context_class, name)))

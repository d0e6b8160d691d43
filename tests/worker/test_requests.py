from typing import get_args

import msgspec

from studio.worker import requests


def test_the_worker_can_read_every_request_and_the_client_every_response():
    assert set(get_args(requests.AnyRequest)) == set(requests.Request.__subclasses__())
    for request in get_args(requests.AnyRequest):
        assert msgspec.json.Decoder(request.response_type()).type == request.response_type()

"""Holds a request to its vendor's SDK types: every required key, no unknown key, and each value of its type."""

import json
import types
import warnings
from collections import abc
from functools import cache
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import BaseModel, ValidationError
from typing_extensions import get_type_hints, is_typeddict


class GenerateContent(BaseModel, extra="forbid"):
    """The SDK has a type for each field of this request, and none for the whole."""

    contents: list[genai.Content]
    systemInstruction: genai.Content | None = None
    generationConfig: genai.GenerationConfig | None = None
    tools: list[genai.Tool] | None = None
    toolConfig: genai.ToolConfig | None = None
    safetySettings: list[genai.SafetySetting] | None = None
    serviceTier: genai.ServiceTier | None = None
    cachedContent: str | None = None
    labels: dict[str, str] | None = None


TYPES = {
    "chat": CompletionCreateParamsNonStreaming,
    "responses": ResponseCreateParamsNonStreaming,
    "messages": MessageCreateParamsNonStreaming,
}


@cache
def fields_of(kind):
    return get_type_hints(kind, include_extras=True)


def is_required(kind):
    return get_origin(kind) is Required or (get_origin(kind) is Annotated and is_required(get_args(kind)[0]))


def mapping_faults(value, kind, path):
    fields = fields_of(kind)
    found = [f"{path}.{key} is missing" for key in fields if key not in value and is_required(fields[key])]
    if getattr(kind, "__extra_items__", None) is not object:
        found += [f"{path}.{key} is unknown" for key in value if key not in fields]
    return found + [each for key in value if key in fields for each in faults(value[key], fields[key], f"{path}.{key}")]


def faults(value, kind, path):
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return faults(value, args[0], path)
    if origin in (Union, types.UnionType):
        tried = []
        for each in args:
            tried.append(faults(value, each, path))
            if not tried[-1]:
                break
        return min(tried, key=len)
    if is_typeddict(kind) and isinstance(value, dict):
        return mapping_faults(value, kind, path)
    if origin in (dict, abc.Mapping) and isinstance(value, dict):
        return [each for key in value for each in faults(value[key], args[1], f"{path}.{key}")]
    if origin not in (None, Literal, dict, abc.Mapping) and isinstance(value, list):
        return [each for index, item in enumerate(value) for each in faults(item, args[0], f"{path}.{index}")]
    if origin is Literal:
        fits = value in args
    else:
        fits = kind in (object, Any) or type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [f"{path} cannot be {value!r}"]


def gemini_faults(body):
    with warnings.catch_warnings(action="error"):  # The SDK only warns of a value that an enum lacks.
        try:
            GenerateContent.model_validate_json(json.dumps(body))
        except (ValidationError, UserWarning) as error:
            return [str(error)]
    return []


def sdk_faults(api, body):
    return gemini_faults(body) if api == "gemini" else faults(body, TYPES[api], "request")

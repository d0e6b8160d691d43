"""The providers that need no entry in studio.yaml."""

from dataclasses import dataclass

from studio.domain.providers import Api


@dataclass(frozen=True)
class Vendor:
    base_url: str
    api: Api = "chat"
    key_variables: tuple[str, ...] = ()
    """Where its key is looked for, in order."""
    free: bool = False
    schema_with_tools: bool = False
    other_apis: tuple[Api, ...] = ()
    """What an agent's own requests may also speak to it, untranslated."""
    chat_path: str = ""
    """Where its endpoint that is compatible with Chat Completions is, under `base_url`."""


VENDORS = {
    "openai": Vendor(
        "https://api.openai.com/v1", "responses", ("OPENAI_API_KEY",), schema_with_tools=True, other_apis=("chat",)
    ),
    "google": Vendor(
        "https://generativelanguage.googleapis.com/v1beta",
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
        schema_with_tools=True,
        other_apis=("chat",),
        chat_path="/openai",
    ),
    "anthropic": Vendor(
        "https://api.anthropic.com/v1", "messages", ("ANTHROPIC_API_KEY",), schema_with_tools=True, other_apis=("chat",)
    ),
    "openrouter": Vendor("https://openrouter.ai/api/v1", key_variables=("OPENROUTER_API_KEY",)),
    "vercel": Vendor("https://ai-gateway.vercel.sh/v1", key_variables=("AI_GATEWAY_API_KEY",)),
    "ollama": Vendor("http://127.0.0.1:11434/v1", free=True),
    "llamacpp": Vendor("http://127.0.0.1:8080/v1", free=True, other_apis=("responses", "messages")),
}

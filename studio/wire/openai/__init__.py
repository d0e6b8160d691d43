"""OpenAI's Chat Completions and Responses APIs, which most other providers speak too."""

"""Scripted servers that refuse what each hosted provider is documented to refuse."""

from tests.providers.stand_ins.chat import DeepSeek, Gemini, Groq, Mistral, OpenRouter
from tests.providers.stand_ins.messages import Anthropic
from tests.providers.stand_ins.responses import XAI, OpenAI

ALL = (Anthropic, OpenAI, Gemini, OpenRouter, DeepSeek, Groq, Mistral, XAI)

"""A language model behind any server that speaks OpenAI's chat protocol."""

import functools
import os
from typing import Any
from urllib.parse import urlsplit

from canfield_env.envs.text import DEFAULT_TRIES
from canfield_env.rules import Rules, RulesLike, as_rules, differing
from canfield_env.support import checks
from canfield_env.text.saying import instructions

_KEY, _ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"


class Reply(str):
    """A reply's text, with its `counts`: of tokens, and 1 as `cut_off` if it ran out of them."""

    counts: dict[str, int]


class ChatAgent:
    """Asks for each move afresh, with the rule sheet as the system prompt.

    The key comes from OPENAI_API_KEY, if the server needs one.

    Args:
        model: the model's name on the server.
        base_url: the server's address, or else OPENAI_BASE_URL. There is no default.
        temperature, max_tokens, reasoning_effort: sent only if they are given.
        timeout: seconds for one call.
        retries: after a rate limit, a timeout or a server's error, with the client's own pauses.
        memory: False shows it only what lies face up.
    """

    games_at_once = 8

    def __init__(
        self,
        rules: RulesLike,
        model: str = "",
        base_url: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
        reasoning_effort: str | None = None,
        timeout: float = 600,
        retries: int = 4,
        memory: bool = True,
    ) -> None:
        checks.require_extra("chat", "the agent chat")
        self.base_url = str(base_url or os.environ.get(_ADDRESS, ""))
        if model == "" or not self.base_url:
            raise ValueError(
                "chat needs a model and its server, as in "
                f"chat:model=NAME,base_url=http://localhost:8000/v1; {_ADDRESS} names one too"
            )
        address = urlsplit(self.base_url)
        if "@" in address.netloc or address.query:
            raise ValueError(f"base_url is kept in the results, so it may hold no key: use {_KEY}")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(f"base_url must begin with http:// or https://, not {self.base_url!r}")
        if isinstance(timeout, str) or not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds, not {checks.brief(timeout)}")
        if not _key().isascii() or not _key().isprintable():
            raise ValueError(f"{_KEY} holds a character that no key has")
        self.rules, self.name = as_rules(rules), f"chat:{model}"
        self.memory = checks.flag("memory", memory)
        given = {"model": str(model), "temperature": temperature, "max_tokens": max_tokens}
        given["reasoning_effort"] = reasoning_effort
        self._request: Any = {key: value for key, value in given.items() if value is not None}
        self._patience = timeout, checks.integer("retries", retries, 0, 100)

    def require_rules(self, rules: Rules) -> None:
        if set(differing(self.rules, rules)) - {"payout"}:
            raise ValueError(f"{self.name} was loaded for other rules, {self.rules}, not {rules}")

    def reply(self, text: str) -> Reply:
        """Raises ConnectionError if the server fails, or gives no chat completion."""
        import openai

        system = {"role": "system", "content": instructions(self.rules, DEFAULT_TRIES)}
        client = _client(self.base_url, _key(), *self._patience)
        try:
            answer = client.chat.completions.create(
                messages=[system, {"role": "user", "content": text}], **self._request
            )
            choice = answer.choices[0]
            content = choice.message.content or ""
            if not isinstance(content, str):
                raise ValueError(f"its content is no string, but {checks.brief(content)}")
            if choice.finish_reason in ("error", "abort"):
                raise ValueError(f"it ended with {choice.finish_reason}: {checks.brief(content)}")
        except openai.NotFoundError as error:
            failure = f"lacks this model or this path (most end in /v1): {error}"
        except openai.OpenAIError as error:
            failure = f"failed: {error} {error.__cause__ or ''}"
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            failure = f"gave no chat completion: {error}"
        else:
            reply = Reply(_without_key(content))
            reply.counts = {
                "prompt_tokens": getattr(answer.usage, "prompt_tokens", None) or 0,
                "reply_tokens": getattr(answer.usage, "completion_tokens", None) or 0,
                "cut_off": int(choice.finish_reason == "length"),
            }
            return reply
        # Outside the handlers, so that no traceback holds the server's own words.
        raise ConnectionError(
            f"the server at {self.base_url} {_without_key(failure)[:400].strip()}"
        )


def _key() -> str:
    return os.environ.get(_KEY, "").strip()


def _without_key(text: str) -> str:
    """A server may quote the key. One as short as "x" is a placeholder, and also part of words."""
    return text.replace(_key(), "[the key]") if len(_key()) >= 8 else text


@functools.lru_cache(maxsize=8)
def _client(base_url: str, key: str, timeout: float, retries: int) -> Any:
    """Apart from the agent, which can then be pickled and compared, and never holds the key."""
    import openai

    return openai.OpenAI(
        base_url=base_url, api_key=key or "none", timeout=timeout, max_retries=retries
    )

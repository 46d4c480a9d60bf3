"""A language model behind any server that speaks OpenAI's chat protocol."""

import difflib
import functools
import inspect
import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from canfield_env.actions import ACTION_KINDS
from canfield_env.envs.text import DEFAULT_TRIES
from canfield_env.rules import Rules, RulesLike, as_rules, is_same_game
from canfield_env.support import checks
from canfield_env.support.text_files import read_text
from canfield_env.text.saying import instructions

_OPENAI_KEY, _OPENAI_ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"
_OPENAI_HOST = re.compile(r"(\w+\.)?api\.openai\.com")  # with those of its regions
_PLAIN_HEADER = re.compile(r"host|accept.*|user-agent|content-.*|authorization|x-stainless-.*")
_SECONDS_TO_CONNECT = 5

# Any other reason is the server's failure.
_FINISHED = (None, "", "stop", "eos", "eos_token", "stop_sequence", "end_turn")
_CUT_OFF = ("length", "model_length", "max_tokens")
_TEXT_PARTS = ("text", "output_text")

_NOT_OPTIONS = {
    "api_key": "options are kept in the results, so name the key's variable with api_key_env=NAME",
    "messages": "it writes them itself; system=FILE replaces the rule sheet",
    "stream": "it waits for each whole reply",
    "model": "name it once, outside extra_body",
}
_NEAR_MISS = 0.82  # of difflib: "memroy" is above it, and "top_k" beside "top_p" is not


class Reply(str):
    """A reply as it may be kept, with the key struck out.

    Attributes:
        answer: what the text env is to read. It is empty if the reply was cut off, since a move in
            half a thought is not yet a choice.
        counts: `prompt_tokens`, `reply_tokens`, and `cut_off` as 0 or 1.
    """

    answer: str
    counts: dict[str, int]


class ChatAgent:
    """Asks a model for each move afresh, with the rule sheet as the system prompt.

    Args:
        model: the model's name on the server.
        base_url: the server's address, or else OPENAI_BASE_URL. There is no default.
        api_key_env: the environment variable that holds the server's key. Without it,
            OPENAI_API_KEY goes to OpenAI's own host or to the server of OPENAI_BASE_URL, and any
            other server gets no key.
        system: a text file that replaces the rule sheet. It should say how to answer.
        timeout: seconds for one call, of which connecting may take five.
        retries: after a rate limit, a timeout or a server's failure, with growing pauses.
        memory: False shows the model only what lies face up.
        actions: `"piles"`, or `"cards"` for moves that name a card, as in the text env.
        options: anything else goes into each request as it is, such as `temperature`, `seed`,
            `max_tokens` or `max_completion_tokens`. One that is None is left out, and one that
            looks like a misspelling is refused unless it is inside `extra_body`, a dict.

    Attributes:
        files: those that it has read.
        model_options: all that decides what the model is asked. A job knows the agent by these.
    """

    games_at_once = 8

    def __init__(
        self,
        rules: RulesLike,
        model: str = "",
        base_url: str = "",
        *,
        api_key_env: str | None = None,
        system: str | os.PathLike[str] | None = None,
        timeout: float = 600,
        retries: int = 4,
        memory: bool = True,
        actions: str = "piles",
        **options: Any,
    ) -> None:
        checks.require_extra("chat", "the agent chat")
        self.base_url = str(base_url or os.environ.get(_OPENAI_ADDRESS, ""))
        if model == "" or not self.base_url:
            raise ValueError(
                "chat needs a model and its server, as in chat:model=NAME,"
                f"base_url=http://localhost:8000/v1; {_OPENAI_ADDRESS} names one too"
            )
        _check_address(self.base_url)
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds, not {checks.brief(timeout)}")
        self.rules, self.name = as_rules(rules), f"chat:{model}"
        self.memory = checks.flag("memory", memory)
        self.actions = checks.choice("actions", actions, ACTION_KINDS)
        self.files = () if system is None else (Path(str(system)),)
        self._model, self._options = str(model), _checked_options(options)
        self._timeout, self._retries = timeout, checks.integer("retries", retries, 0, 100)
        self._key_variable = api_key_env
        self._key()  # so that a missing one is reported before any game

        own_prompt = _read_prompt(self.files[0]) if self.files else None
        self._system = own_prompt or instructions(self.rules, DEFAULT_TRIES, self.actions)
        self.model_options = {
            "base_url": self.base_url.rstrip("/"),
            "model": self._model,
            "options": self._options,
            "system": own_prompt,
            "memory": self.memory,
            "actions": self.actions,
        }

    def require_rules(self, rules: Rules) -> None:
        if not is_same_game(self.rules, rules):
            raise ValueError(f"{self.name} was loaded for other rules, {self.rules}, not {rules}")

    def reply(self, text: str) -> Reply:
        """Ask the model about one text of the env.

        Raises:
            ConnectionError: if the server still fails after the retries.
        """
        import openai

        key = self._key()
        client = _client(
            self.base_url, key, _is_openais(self.base_url), self._timeout, self._retries
        )
        try:
            response = client.chat.completions.with_raw_response.create(
                model=self._model,
                messages=[
                    {"role": "system", "content": self._system},
                    {"role": "user", "content": text},
                ],
                extra_body=self._options,
            )
        except openai.APIStatusError as error:
            failure = _failure_of(error.response, has_key=bool(key))
        except openai.OpenAIError as error:
            failure = f"failed: {error} {error.__cause__ or ''}"
        else:
            return _reply_of(response.content, key)
        # Outside the handlers, so that no traceback holds the server's own words.
        shown = " ".join(_without_key(failure, key).split())[:400]
        raise ConnectionError(f"the server at {self.base_url} {shown}")

    def _key(self) -> str:
        """Looked up for each call, so that the agent never holds it, nor does a pickle."""
        if self._key_variable is not None:
            variable = str(self._key_variable)
        elif _is_openais(self.base_url):
            variable = _OPENAI_KEY
        else:
            return ""
        key = os.environ.get(variable, "").strip()
        if not key and self._key_variable is not None:  # unquoted, for it may be the key itself
            raise ValueError("api_key_env must be the name of an environment variable that is set")
        if not key.isascii() or not key.isprintable():
            raise ValueError(f"{variable} holds a character that no key has")
        return key


def _check_address(base_url: str) -> None:
    address = urlsplit(base_url)
    if "@" in address.netloc or address.query:
        raise ValueError(
            "base_url is kept in the results, so it may hold no key: use api_key_env=NAME"
        )
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError(f"base_url must begin with http:// or https://, not {base_url!r}")
    with checks.located("base_url"):
        _origin(base_url)  # which reads its port


def _checked_options(options: dict[str, Any]) -> dict[str, Any]:
    extra = options.pop("extra_body", {})
    if not isinstance(extra, dict) or not all(isinstance(name, str) for name in extra):
        raise ValueError('extra_body must be a JSON object, such as {"top_k": 5}')
    _refuse_misspelt(options)
    options |= extra
    for name, value in options.items():
        if name in _NOT_OPTIONS:
            raise ValueError(f"chat has no option {name}: {_NOT_OPTIONS[name]}")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError(
                f"{name} is sent as JSON, which {checks.brief(value)} is not"
            ) from None
    return {name: value for name, value in sorted(options.items()) if value is not None}


def _refuse_misspelt(options: dict[str, Any]) -> None:
    """Most servers ignore a name that they do not know. But each has names of its own too."""
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase as Request

    known = {*Request.__annotations__, *inspect.signature(ChatAgent).parameters, *_NOT_OPTIONS}
    for name in sorted(options.keys() - known):
        if meant := difflib.get_close_matches(name.lower(), known, 1, _NEAR_MISS):
            raise ValueError(
                f"chat has no option {name}: did you mean {meant[0]}? If your server takes it, "
                f'give extra_body={{"{name}": ...}}'
            )


def _read_prompt(file: Path) -> str:
    if not os.path.isfile(file):
        raise ValueError(f"system must be the path of a text file, not {checks.brief(str(file))}")
    prompt = read_text(file, max_bytes=16 * 2**20).strip()
    if not prompt:
        raise ValueError(f"{file} is empty, and so cannot be the system prompt")
    return prompt


def _is_openais(base_url: str) -> bool:
    """Whether the variables OPENAI_* are meant for this server."""
    scheme, host, port = _origin(base_url)
    if (scheme, port) == ("https", 443) and _OPENAI_HOST.fullmatch(host):
        return True
    return (scheme, host, port) == _origin(os.environ.get(_OPENAI_ADDRESS, ""))


def _origin(url: str) -> tuple[str, str, int]:
    address = urlsplit(url)
    usual_port = 443 if address.scheme == "https" else 80
    return address.scheme, address.hostname or "", address.port or usual_port


def _without_key(text: str, key: str) -> str:
    """A server may quote the key. One as short as "x" is struck out only as a word of its own."""
    if not key:
        return text
    pattern = r"\\?".join(map(re.escape, key))  # JSON may put a backslash before a character
    if len(key) < 4:
        pattern = f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"
    return re.sub(pattern, "[the key]", text)


@functools.lru_cache(maxsize=8)
def _client(base_url: str, key: str, is_openais: bool, timeout: float, retries: int) -> Any:
    import openai

    hooks: Any = {"response": [_mark_hidden_failure]}
    if not is_openais:
        hooks["request"] = [_drop_openai_headers]
    key = key or "none"  # the client insists on one
    return openai.OpenAI(
        base_url=base_url,
        api_key=key,
        default_headers={"Authorization": f"Bearer {key}"},  # over any in OPENAI_CUSTOM_HEADERS
        timeout=openai.Timeout(timeout, connect=min(timeout, _SECONDS_TO_CONNECT)),
        max_retries=retries,
        http_client=openai.DefaultHttpxClient(event_hooks=hooks),
    )


def _drop_openai_headers(request: Any) -> None:
    """The client adds headers from variables such as OPENAI_ORG_ID, whatever the server."""
    for name in list(request.headers):
        if not _PLAIN_HEADER.fullmatch(name):
            del request.headers[name]


def _mark_hidden_failure(response: Any) -> None:
    """Give a failure inside a success the status of one, so that the client retries it too."""
    if response.is_success:
        try:
            _reply_of(response.read())
        except (ValueError, msgspec.ValidationError) as error:
            response.status_code = 502
            response.extensions["hidden_failure"] = str(error)


def _failure_of(response: Any, has_key: bool) -> str:
    if "hidden_failure" in response.extensions:
        return f"gave no chat completion: {response.extensions['hidden_failure']}"
    if response.status_code == 404:
        return f"lacks this model or this path (most end in /v1): {response.text}"
    if response.status_code in (401, 403) and not has_key:
        return f"wants a key, so name its variable with api_key_env=NAME: {response.text}"
    return f"failed with status {response.status_code}: {response.text}"


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


def _reply_of(body: bytes, key: str = "") -> Reply:
    """Raises ValueError unless the model ended its reply, or ran out of tokens."""
    completion = msgspec.convert(json.loads(body), _Completion, strict=False)
    choice = completion.choices[0] if completion.choices else _Choice()
    if error := completion.error or choice.error:
        raise ValueError(json.dumps(error, ensure_ascii=False))
    if choice.finish_reason not in _FINISHED + _CUT_OFF:
        raise ValueError(f"its reply ended with {choice.finish_reason}")
    if choice.message is None:
        raise ValueError("its answer holds no message")

    content = choice.message.content or ""
    if isinstance(content, list):  # the other parts are thoughts
        content = "".join(part.text or "" for part in content if part.type in _TEXT_PARTS)
    is_cut_off, usage = choice.finish_reason in _CUT_OFF, completion.usage or _Usage()
    reply = Reply(_without_key(content, key))
    reply.answer = "" if is_cut_off else content
    reply.counts = {
        "prompt_tokens": usage.prompt_tokens or 0,
        "reply_tokens": usage.completion_tokens or 0,
        "cut_off": int(is_cut_off),
    }
    return reply

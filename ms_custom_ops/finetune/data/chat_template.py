"""A tokenizer's chat template: the prompt that a model is served, and the answer that it has to produce."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from .messages import Message

MARK = "\ue000\ue001"  # private-use characters, which show where a template puts a text
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")  # how a template asks for the date


class ChatTemplate:
    """`now` is the time for a template that prints the date. `stop` is the token that ends an answer."""

    def __init__(self, tokenizer: Any, now: datetime) -> None:
        if not tokenizer.chat_template:
            raise ValueError(
                "the model has no chat template: for conversations, use an instruction-tuned model"
            )
        self.tokenizer, self.now = tokenizer, now
        exchange = [{"role": "user", "content": "?"}, {"role": "assistant", "content": MARK}]
        closing = self.render(exchange).rpartition(MARK)[2]
        added = tokenizer.added_tokens_decoder
        tokens = [token for token in self.encode(closing) if token in added and added[token].content.strip()]
        # An answer is the template's text for it, without `dropped` at its end, and with `appended`.
        if tokens:
            self.stop = next((token for token in tokens if added[token].special), tokens[0])
            self.dropped, self.appended = closing.partition(added[self.stop].content)[2], ""
        elif tokenizer.eos_token is not None:
            self.stop, self.dropped, self.appended = tokenizer.eos_token_id, closing, tokenizer.eos_token
        else:
            raise ValueError("neither the chat template nor the tokenizer has a token that ends an answer")

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def render(
        self, messages: list[Message], options: dict[str, Any] | None = None, prompt: bool = False
    ) -> str:
        """With `prompt`, up to where the next answer starts."""
        options = options or {}
        source = self.tokenizer.get_chat_template(tools=options.get("tools"))
        if "strftime_now" in source:
            source = _CLOCK.sub(lambda call: repr(self.now.strftime(call[2])), source)
        try:
            return self.tokenizer.apply_chat_template(
                messages, chat_template=source, tokenize=False, add_generation_prompt=prompt, **options
            )
        except (TemplateError, TypeError) as error:
            raise ValueError(f"the model's chat template refuses it: {error}") from None

    def turn(self, messages: list[Message], options: dict[str, Any]) -> tuple[str, str]:
        """The prompt for the last message, and that answer up to the token that ends it."""
        *earlier, answer = messages
        prompt = before = self.render(earlier, options, prompt=True)
        whole = self.render(messages, options)
        if not whole.startswith(before):
            # Mistral's prints the system message only in a last question. So compare from the question's end.
            earlier[-1] = {**earlier[-1], "content": earlier[-1]["content"] + MARK}
            before = self.render(earlier, options, prompt=True).rpartition(MARK)[2]
            whole = self.render([*earlier, answer], options).rpartition(MARK)[2]
        if not whole.startswith(before) or whole == before:
            raise ValueError(
                f"the model's chat template does not put message {len(messages)} after its prompt"
            )
        return prompt, whole.removeprefix(before).removesuffix(self.dropped) + self.appended

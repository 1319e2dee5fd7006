"""The signatures and command lines that the earlier releases' docs show, against the current code."""

import json
import re

import pytest

from .releases import RELEASES, ROOT, upgrade

pytestmark = pytest.mark.release

# Changed on purpose, each with the start of its row among the changelog's upgrade steps.
MODEL = "ms_custom_ops.llama.LlamaForCausalLM"
BREAKS = {
    "ms_custom_ops.llama.LlamaConfig.__init__ bos_token_id": "`LlamaConfig()` without token ids",
    "ms_custom_ops.llama.LlamaConfig.__init__ eos_token_id": "`LlamaConfig()` without token ids",
    "ms_custom_ops.llama.LlamaMLP.decode": "`LlamaMLP.decode(x)`",
    "ms_custom_ops.llama.LlamaAttention.construct unseen": "`unseen`, with integers",
    "ms_custom_ops.llama.LlamaBlock.construct unseen": "`unseen`, with integers",
    f"{MODEL}.generate eos_token_id": "`generate` stops at the checkpoint's stop tokens",
    **{
        f"{MODEL}.{method} {argument}": row
        for method in ("generate", "stream")
        for argument, row in [
            ("do_sample", "`do_sample`, `temperature`"),
            ("temperature", "`do_sample`, `temperature`"),
            ("max_new_tokens", "Without `max_new_tokens`"),
        ]
    },
}
AMONG_KEYWORDS = {"ms_custom_ops.llama.LlamaForCausalLM.from_pretrained revision"}  # `**overrides` takes it
ATTRIBUTES = {"ms_custom_ops.llama.KVCache.tokens"}  # was a property, and is read as before


@pytest.fixture(scope="module", params=RELEASES)
def interfaces(request, tmp_path_factory):
    folder = upgrade("interface.py", request.param, tmp_path_factory.mktemp("interface"))
    found = [json.loads((folder / f"{action}.json").read_text()) for action in ("store", "open")]
    return *found, request.param


def steps_since(commit):
    """The rows of the upgrade tables of all later releases: what was used, and what to do."""
    later, _ = re.split(rf"^## .*\({commit}\)$", (ROOT / "CHANGELOG.md").read_text(), flags=re.MULTILINE)
    parts = [
        x for x in re.split(r"^#+ ", later, flags=re.MULTILINE) if x.startswith(("Upgrade", "Changed def"))
    ]
    return re.findall(r"^\| (.+?) \| (.+) \|$", "".join(parts), re.MULTILINE)


def broken(old, new):
    """The parameters that are gone, have moved or have another default, and new ones that a call must pass."""
    for index, (name, kind, default) in enumerate(old):
        places = new[index : index + 1] if kind == "POSITIONAL_OR_KEYWORD" else new
        if not any(
            each[::2] == [name, default] and each[1] in (kind, "POSITIONAL_OR_KEYWORD") for each in places
        ):
            yield name
    for name, kind, default in new:
        if "_empty" in default and not kind.startswith("VAR") and name not in [each[0] for each in old]:
            yield name


def test_signatures_are_kept_or_have_an_upgrade_step(interfaces):
    old, new = (interface["signatures"] for interface in interfaces[:2])
    assert ["layout", "KEYWORD_ONLY", "'BSHD'"] in old["ms_custom_ops.rope"]
    assert "ms_custom_ops.llama.LlamaForCausalLM.generate" in old
    breaks = old.keys() - new.keys()
    breaks |= {f"{name} {each}" for name in old.keys() & new.keys() for each in broken(old[name], new[name])}
    breaks -= AMONG_KEYWORDS | ATTRIBUTES
    assert breaks - BREAKS.keys() == set()
    for each in breaks:
        word = re.split(r"[. ]", each)[-1]
        rows = [" ".join(row) for row in steps_since(interfaces[2]) if row[0].startswith(BREAKS[each])]
        code = re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", " ".join(rows))))
        assert word in code, f"no upgrade step for {each}"


def test_command_lines_are_accepted(interfaces):
    old, new = (interface["lines"] for interface in interfaces[:2])
    assert {"ms_custom_ops", "samples/train_llama.py"} <= {program for program, _ in old}
    assert any(argv[-2:] == ["--buffers", "1"] for _, argv in old)
    assert [line for line in old if line not in new] == []

"""The call forms of each model family that vLLM 0.36 or llama.cpp has a parser for."""

import json

import pytest

from ferrule.providers.profiles import BUILT_IN, EMBEDDED_QWEN3, profile_for
from tests.providers.test_text_calls import sift

ARGS = '{"path": "a.txt", "limit": 5}'
CALL = f'{{"name": "read_file", "arguments": {ARGS}}}'
PYTHON = 'read_file(path="a.txt", limit=5)'
M3 = "]<]minimax[>["


def invoke(space="", parameter="parameter", tag="invoke", kinds=("", "")):
    return (
        f'<{space}{tag} name="read_file">\n'
        f'<{space}{parameter} name="path"{kinds[0]}>a.txt</{space}{parameter}>\n'
        f'<{space}{parameter} name="limit"{kinds[1]}>5</{space}{parameter}>\n</{space}{tag}>'
    )


def keys(space="", suffix="", after_name=""):
    key, value, call = (f"{space}{it}{suffix}>" for it in ("arg_key", "arg_value", "tool_call"))
    pairs = (
        f"<{key}{a}</{key}\n<{value}{b}</{value}" for a, b in (("path", "a.txt"), ("limit", 5))
    )
    return f"<{call}read_file{after_name}\n{''.join(pairs)}\n</{call}"


def dsml(space, section):
    calls = invoke(space, kinds=(' string="true"', ' string="false"'))
    return f"<{space}{section}>\n{calls}\n</{space}{section}>"


QWEN = (
    "<function=read_file><parameter=path>a.txt</parameter><parameter=limit>5</parameter></function>"
)
FORMS = {
    "glm": keys(),
    "k2-horizon": f"<ifm|tool_calls>{keys('ifm|')}</ifm|tool_calls>",
    "hunyuan": f"<tool_calls:x>{keys(suffix=':x', after_name='<tool_sep:x>')}</tool_calls:x>",
    "deepseek-3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read_file\n"
    f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek-3.1": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{ARGS}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek-3.2": dsml("｜DSML｜", "function_calls"),
    "deepseek-4": dsml("｜DSML｜", "tool_calls"),
    "deepseek-4.1": dsml("｜DSML｜ ", "calls"),
    "minicpm5": invoke("", "param", "function").replace("a.txt", "<![CDATA[a.txt]]>"),
    "minimax-m2": f"<minimax:tool_call>\n{invoke()}\n</minimax:tool_call>",
    "minimax-m3": f'{M3}<tool_call>\n{M3}<invoke name="read_file">{M3}<path>a.txt{M3}</path>'
    f"{M3}<limit>5{M3}</limit>{M3}</invoke>\n{M3}</tool_call>",
    "dots": f"<dots_function_call>{invoke()}</dots_function_call>",
    "step3": "<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>"
    f"{invoke('steptml:')}<｜tool_call_end｜><｜tool_calls_end｜>",
    "muse": "<|start|>assistant to=read_file<|message|>"
    f"<atem:function_calls>\n{invoke('atem:')}\n</atem:function_calls><|eot|>",
    "harmony-xml": "<|start|>assistant to=read_file<|channel|>analysis <|constrain|>xml<|message|>"
    '<rfl:parameter name="path">\na.txt\n</rfl:parameter>\n'
    '<rfl:parameter name="limit">\n5\n</rfl:parameter><|call|>',
    "kimi-k2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.read_file:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi-k3": '<|open|>tools<|sep|><|open|>call tool="read_file" index="1"<|sep|>'
    '<|open|>argument key="path" type="string"<|sep|>a.txt<|close|>argument<|sep|>'
    '<|open|>argument key="limit" type="number"<|sep|>5<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|>",
    "gemma4": '<|tool_call>call:read_file{path:<|"|>a.txt<|"|>,limit:5}<tool_call|>',
    "functiongemma": "<start_function_call>call:read_file{path:<escape>a.txt<escape>,limit:5}"
    "<end_function_call>",
    "plamo3": "<|plamo:begin_tool_requests:plamo|><|plamo:begin_tool_request:plamo|>"
    "<|plamo:begin_tool_name:plamo|>read_file<|plamo:end_tool_name:plamo|>"
    f"<|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>{ARGS}"
    "<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>",
    "cohere": '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "read_file", '
    f'"parameters": {ARGS}}}]<|END_ACTION|>',
    "apertus": f'<|tools_prefix|>[{{"read_file": {ARGS}}}]<|tools_suffix|>',
    "granite": f"<|tool_call|>[{CALL}]",
    "granite-20b": f"<function_call> {CALL}",
    "internlm": f"<|action_start|><|plugin|>\n{CALL}<|action_end|>",
    "longcat": f"<longcat_tool_call>\n{CALL}\n</longcat_tool_call>",
    "gigachat": f"<|message_sep|>\n\nfunction call<|role_sep|>\n{CALL}",
    "inkling": f"<|message_model|><|content_invoke_tool_json|>{CALL}<|end_message|>",
    "ergo": f"<ctrl3>{CALL}<ctrl4>",
    "seed": f"<seed:tool_call>\n{QWEN}\n</seed:tool_call>",
    "zaya": f"<zyphra_tool_call>{QWEN}</zyphra_tool_call>",
    "lfm2": f"<|tool_call_start|>[{PYTHON}]<|tool_call_end|>",
    "llama4": f"<|python_start|>[{PYTHON}]<|python_end|>",
    "olmo3": f"<function_calls>{PYTHON}</function_calls>",
    "functionary": f">>>read_file\n{ARGS}",
    "phi4": f"functools[{CALL}]",
}


@pytest.mark.parametrize("family", FORMS)
async def test_each_familys_form_is_a_call_and_never_an_answer(family):
    form, wanted = FORMS[family], ("read_file", json.loads(ARGS))
    for text, calls in ((form, [wanted]), (f"{form}\n{form}", [wanted] * 2)):
        for chunks in ([f"Looking.\n{text}"], ["Looking.\n", *text]):
            got = await sift(chunks)
            assert (got.text, got.calls) == ("Looking.", calls)
            assert family == "phi4" or got.shown.strip() == "Looking."
    broken = await sift([form[: form.index("a.txt") + 3]])
    assert family == "phi4" or (broken.text == "" and broken.reply.message.calls)


@pytest.mark.parametrize(
    "text",
    [
        f"DeepSeek writes this:\n```\n{FORMS['deepseek-4']}\n```\nand vLLM parses it.",
        "The tag `<function_calls>` opens a list, and `</think>` ends reasoning.",
        ">>> print(1)\n1\n> A quote, a[0] and <b>bold</b>.",
        "Close it with the </think> tag.",
    ],
)
async def test_text_about_these_forms_stays_text(text):
    for chunks in ([text], list(text)):
        got = await sift(chunks)
        assert (got.text, got.shown, got.calls) == (text, text, [])


async def test_reasoning_that_ends_in_a_lone_tag_stays_out_of_the_answer():
    got = await sift(list("The user wants a sum.\n</think>\n\nIt is 4."))
    assert got.text == "It is 4." and "wants a sum" in got.reply.message.parts[0].text


def test_qwen3_gets_its_sampling_and_a_cap_under_any_name():
    names = ["qwen3:8b", "hf.co/bartowski/Qwen_Qwen3-4B-GGUF:Q4_K_M", "/m/unsloth-Qwen3-8B.gguf"]
    found = [profile_for(it, BUILT_IN) for it in names]
    found.append(profile_for("/m/model.gguf", BUILT_IN, EMBEDDED_QWEN3))
    assert all((it.top_k, it.min_p) == (20, 0) and it.max_tokens for it in found)

"""The safetensors of a SmolLM-like model to a GGUF file, with no torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.messages import Json

_STORED = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}
_TOKENIZERS: dict[tuple[str | None, ...], str] = {
    ("llama", "Digits", "ByteLevel"): "smollm",
    ("smollm3", "Split", "ByteLevel"): "smaug-bpe",
}
"""llama.cpp's name for the pre-tokenizer, by the architecture and the tokenizer's own steps."""
_FOUR_BITS_FROM = 2_500_000_000
"""Parameters. A smaller model loses too much."""


def check(folder: Path) -> None:
    """Refuses a model that would come out wrong, before its weights are downloaded."""
    config, tokenizer = _json(folder, "config"), _json(folder, "tokenizer")
    if config.get("rope_scaling") or not _pre_tokenizer(config, tokenizer):
        raise ModelSetupError(
            "It has no GGUF file, and Ferrule converts only models that are built like SmolLM2 "
            "or SmolLM3. Name a GGUF repository of the model."
        )


def _pre_tokenizer(config: Json, tokenizer: Json) -> str | None:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    return _TOKENIZERS.get((config.get("model_type"), *(step["type"] for step in steps)))


def convert(folder: Path, target: Path, quant: str = "") -> Iterator[tuple[int, int]]:
    """Yields how many tensors are done, and of how many. One at a time is held in memory."""
    config = _json(folder, "config")
    writer = gguf.GGUFWriter(target, config["model_type"])
    _describe(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [
        (renamed, values)
        for file in sorted(folder.glob("model*.safetensors"))
        for name, values in _tensors(file)
        if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias")))
    ]
    is_large = sum(values.size for _, values in tensors) >= _FOUR_BITS_FROM
    quant = quant or ("Q4_0" if is_large else "Q8_0")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
    for name, values in tensors:
        kind = _kind(name, values, quant)
        block, size = gguf.GGML_QUANT_SIZES[kind]
        stored = values.size // block * size
        writer.add_tensor_info(name, values.shape, np.dtype("f4"), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    heads = {"attn_q": config["num_attention_heads"], "attn_k": _kv_heads(config)}
    for done, (name, values) in enumerate(tensors, 1):
        values = _floats(values)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves.
            halves = values.reshape(count, 2, -1, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.write_tensor_data(gguf.quantize(values, _kind(name, values, quant)))
        yield done, len(tensors)
    writer.close()


def _describe(writer: Any, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(_kv_heads(config))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, folder: Path, config: Json) -> None:
    tokenizer = _json(folder, "tokenizer")
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for token, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = token, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(config, tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(folder, load_merges=True)
    if config["model_type"] == "smollm3":
        special.chat_template = Path(__file__).with_name("smollm3.jinja").read_text()
    special.add_to_gguf(writer, quiet=True)
    writer.add_add_bos_token(False)


def _tensors(file: Path) -> Iterator[tuple[str, Any]]:
    data = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] not in _STORED:
            raise ModelSetupError(f"Its weights are {entry['dtype']}. Name a GGUF repository.")
        first, last = entry["data_offsets"]
        values = data[start + first : start + last].view(_STORED[entry["dtype"]])
        yield name, values.reshape(entry["shape"])


def _floats(values: Any) -> Any:
    """numpy has no BF16, which is the upper half of a 32-bit float."""
    if values.dtype == np.uint16:
        return (np.asarray(values, np.uint32) << 16).view(np.float32)
    return np.asarray(values, np.float32)


def _kind(name: str, values: Any, quant: str) -> Any:
    if values.ndim == 1 or values.shape[-1] % 32:
        return gguf.GGMLQuantizationType.F32
    # These choose the next token, so they suffer most from rounding.
    return gguf.GGMLQuantizationType[quant if name.startswith("blk.") else "Q8_0"]


def _kv_heads(config: Json) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _json(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_bytes())

"""Llama-architecture safetensors to a Q8_0 GGUF file, with no torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.messages import Json

_STORED = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


def check(folder: Path) -> None:
    """Refuses a model that would come out wrong, before its weights are downloaded."""
    config, tokenizer = _json(folder, "config"), _json(folder, "tokenizer")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or [step["type"] for step in steps] != ["Digits", "ByteLevel"]
    ):
        raise ModelSetupError(
            "It has no GGUF file, and Ferrule converts only Llama-architecture models with "
            "SmolLM's tokenizer. Name a GGUF repository of the model."
        )


def convert(folder: Path, target: Path) -> Iterator[tuple[int, int]]:
    """Yields how many tensors are done, and of how many. One at a time is held in memory."""
    config = _json(folder, "config")
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [
        (renamed, values)
        for file in sorted(folder.glob("model*.safetensors"))
        for name, values in _tensors(file)
        if (renamed := names.get_name(name, try_suffixes=(".weight", ".bias")))
    ]
    for name, values in tensors:
        block, size = gguf.GGML_QUANT_SIZES[_kind(values)]
        stored = values.size // block * size
        writer.add_tensor_info(name, values.shape, np.dtype("f4"), stored, raw_dtype=_kind(values))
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
        writer.write_tensor_data(gguf.quantize(values, _kind(values)))
        yield done, len(tensors)
    writer.close()


def _describe(writer: Any, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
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
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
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


def _kind(values: Any) -> Any:
    small = values.ndim == 1 or values.shape[-1] % 32
    return gguf.GGMLQuantizationType.F32 if small else gguf.GGMLQuantizationType.Q8_0


def _kv_heads(config: Json) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _json(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_bytes())

"""Turns a text into a vector. Texts that mean the same point the same way."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

MOST_TOKENS = 256
_MOST_CHARACTERS = 8 * MOST_TOKENS
_MOST_THREADS = 4


class Embedder:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        # Otherwise the runtime reports to its maker, from the moment that it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A text is too little work to share.
        options.log_severity_level = 4
        self._model = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()

    def embed(self, text: str) -> NDArray[np.float32]:
        """Of length one. Texts go singly, since in a quantised batch they affect each other."""
        start, limit = text[:_MOST_CHARACTERS], Truncation(MOST_TOKENS)
        ids = np.array([self._tokenizer.encode(start, padding=None, truncation=limit).ids])
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean: NDArray[np.float32] = self._model.run(None, given)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def embed_all(self, texts: Iterable[str]) -> list[NDArray[np.float32]]:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return list(pool.map(self.embed, texts))

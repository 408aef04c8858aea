#!/usr/bin/env python3
"""Compares the example with PyTorch and transformers.

    reference.py text DIR PROMPT TOKENS    prints transformers' greedy continuation, in f32 on the CPU
    reference.py gpu PROGRAM TOKENIZER     on a GPU, with a 124M model of random weights and GPT-2's tokenizer.json:
                                           compares the logits, on one rank and as two processes, and the speed
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from tokenizers import Tokenizer
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers import GPT2Config, GPT2LMHeadModel

PROMPT = "A buffer carries its device in its type, so the wrong one is a compile error. "
TOKENS, ROUNDS = 256, 3
# Of the largest logit. The example rounds each product's result to f16, and the reference does not.
TOLERANCE = 0.005


def generate(model: GPT2LMHeadModel, prompt: list[int], tokens: int) -> list[int]:
    ids = torch.tensor([prompt], device=model.device)
    made = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False, pad_token_id=0)
    return made[0, len(prompt) :].tolist()


def captured(model: GPT2LMHeadModel, length: int) -> Callable[[list[int], int], list[int]]:
    """The model's own layers under one CUDA graph, with a cache of just that length."""
    body, heads = model.transformer, model.config.n_head
    given, places = torch.zeros(2, dtype=torch.long, device="cuda"), torch.arange(length, device="cuda")
    caches = torch.zeros(len(body.h), 2, 1, heads, length, 64, dtype=torch.half, device="cuda")

    def step() -> torch.Tensor:
        token, position = given.split(1)
        x = body.wte(token) + body.wpe(position)
        mask = torch.where(places <= position, 0.0, -torch.inf).half().view(1, 1, 1, -1)
        for layer, cache in zip(body.h, caches):
            qkv = layer.attn.c_attn(layer.ln_1(x)).view(3, 1, heads, 1, 64)
            cache.index_copy_(3, position, qkv[1:])
            x = x + layer.attn.c_proj(scaled_dot_product_attention(qkv[0], cache[0], cache[1], mask).reshape(1, -1))
            x = x + layer.mlp.c_proj(gelu(layer.mlp.c_fc(layer.ln_2(x)), approximate="tanh"))
        return model.lm_head(body.ln_f(x)).argmax()

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = step()

    def decode(tokens: list[int], start: int) -> list[int]:
        """Goes on from position `start` until there are `length` tokens."""
        for position in range(start, length - 1):
            given.copy_(torch.tensor([tokens[position], position]), non_blocking=True)
            graph.replay()
            tokens = tokens + [output.item()] * (position + 1 == len(tokens))
        return tokens

    return decode


def on_gpu(program: str, tokenizer: str, folder: Path) -> bool:
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(eos_token_id=None, bos_token_id=None)).eval()
    # Biases start as zeros, which would hide one that is added on every rank.
    for parameter in (one for one in model.parameters() if one.dim() == 1):
        parameter.add_(0.1 * torch.randn_like(parameter))
    model.half().save_pretrained(folder)
    shutil.copy(tokenizer, folder / "tokenizer.json")
    encode = Tokenizer.from_file(tokenizer).encode

    def start(prompt: str, tokens: int, *more: str | Path, **variables: str) -> subprocess.Popen[str]:
        command = [program, "--model", folder, "--prompt", prompt, "--tokens", str(tokens), *more]
        environment = os.environ | {"AFFINITY_DEVICES": "0"} | variables
        return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    def finish(process: subprocess.Popen[str]) -> str:
        said = process.communicate()[1]
        assert process.returncode == 0, said
        return said

    holds, logits = True, folder / "logits.json"
    expected = model.float().cuda()(torch.tensor([encode(PROMPT * 3).ids], device="cuda")).logits[0, -1].cpu()
    # NCCL refuses two ranks on one GPU, unless it takes their processes for two hosts.
    loopback = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    pair = [(["--rank", rank, "--world-size", "2", "--id-file", folder / "id"], loopback | {"NCCL_HOSTID": rank}) for rank in "01"]
    for name, ranks in [("one rank", [([], {})]), ("two processes", pair)]:
        for process in [start(PROMPT * 3, 1, "--logits", logits, *more, **variables) for more, variables in ranks]:
            finish(process)
        error = (torch.tensor(json.loads(logits.read_text())) - expected).abs().max() / expected.abs().max()
        logits.unlink()
        print(f"{name}: the logits are within {error:.2%} of the largest")
        holds &= bool(error < TOLERANCE)

    prompt = encode(PROMPT).ids
    decode = captured(model.half(), len(prompt) + TOKENS)
    assert decode(prompt, 0)[len(prompt) :][:4] == generate(model, prompt, 4), "the graph computes something else"

    def speed(work: Callable[[], list[int]]) -> float:
        since = time.perf_counter()
        work()
        return TOKENS / (time.perf_counter() - since)

    rounds = [
        (
            float(re.findall(rf"{TOKENS} tokens .* ([\d.]+) a second", finish(start(PROMPT, TOKENS)))[0]),
            speed(lambda: decode(prompt, len(prompt) - 1)),
            speed(lambda: generate(model, prompt, TOKENS)),
        )
        for _ in range(ROUNDS)
    ]
    ours, graph, plain = map(median, zip(*rounds))
    print(f"tokens a second: {ours:.0f}; PyTorch under a graph {graph:.0f} ({ours / graph:.2f}x); generate {plain:.0f} ({ours / plain:.1f}x)")
    return holds and ours >= graph and ours >= 8 * plain


torch.set_grad_enabled(False)
match sys.argv[1:]:
    case ["text", directory, text, count]:
        words = Tokenizer.from_file(f"{directory}/tokenizer.json")
        print(words.decode(generate(GPT2LMHeadModel.from_pretrained(directory), words.encode(text).ids, int(count))))
    case ["gpu", binary, tokenizer_file]:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(not on_gpu(os.path.abspath(binary), tokenizer_file, Path(scratch)))
    case _:
        sys.exit(__doc__)

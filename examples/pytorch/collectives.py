"""All-reduces PyTorch's tensors inside its graphs, as two processes on one GPU.

Usage: collectives.py PATH/TO/libpytorch.so
"""

import ctypes
import os
import subprocess
import sys
import time
from ctypes import c_char_p, c_size_t, c_void_p

if len(sys.argv) not in (2, 4):
    sys.exit(__doc__)
os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
library = ctypes.CDLL(os.path.abspath(sys.argv[1]))
for function, parameters in [
    (library.new_id, [c_void_p]),
    (library.join, [c_char_p, c_size_t]),
    (library.all_reduce, [c_void_p, c_void_p, c_size_t]),
]:
    function.argtypes, function.restype = parameters, c_char_p


def one_rank(rank: int, unique_id: bytes) -> None:
    import torch

    x = torch.full((8192,), rank + 1.0, device="cuda")
    assert (error := library.join(unique_id, rank)) is None, error

    def all_reduce() -> bytes | None:
        return library.all_reduce(torch.cuda.current_stream().cuda_stream, x.data_ptr(), x.numel())

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        assert (error := all_reduce()) is None, error
    for expected in (5, 12, 26):
        graph.replay()
        assert (x == expected).all()
    assert all_reduce() is None and (x == 52).all()
    if rank == 1:
        time.sleep(7)
        return
    # Its peer makes no more calls, so only the timeout ends this one.
    graph.replay()
    torch.cuda.synchronize()
    assert b"a collective in another library's graph did not finish" in (error := all_reduce()), error
    print("ok: a collective in PyTorch's graph, and its timeout")


if len(sys.argv) == 4:
    one_rank(int(sys.argv[2]), bytes.fromhex(sys.argv[3]))
else:
    made = ctypes.create_string_buffer(128)
    assert (failure := library.new_id(made)) is None, failure
    # NCCL refuses two ranks on one GPU, unless it takes their processes for two hosts.
    ranks = [subprocess.Popen([sys.executable, *sys.argv, rank, made.raw.hex()], env=os.environ | {"NCCL_HOSTID": rank}) for rank in "01"]
    sys.exit(any([rank.wait() for rank in ranks]))

"""Our embeddings beside sentence-transformers': how alike they are, and how quickly they come.

python -m benchmarks.embedding NAME[=FOLDER] ... [--requests 400] [--reviews 64]

NAME is a model on the hub. FOLDER holds its ONNX copy, if the hub has none. Both sides run on one
thread, and are timed in CPU seconds once they are loaded and have embedded a text.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.environments import install
from benchmarks.results import print_table, require
from benchmarks.text import intents, reviews
from jointfit import fetch_encoder

_PACKAGES = ["sentence-transformers==6.3.0", "torch==2.13.0"]
#: Run in the peer's environment. It saves its vectors and their seconds in a folder.
_PEER = """
import json, sys, time
import numpy, torch
from sentence_transformers import SentenceTransformer

torch.set_num_threads(1)
names, samples, folder = json.load(sys.stdin)
for k, name in enumerate(names):
    model = SentenceTransformer(name, device="cpu")
    model.encode(["A first text."])
    for kind, texts in samples.items():
        started = time.process_time()
        vectors = model.encode(texts, normalize_embeddings=True)
        seconds = time.process_time() - started
        numpy.savez(f"{folder}/{k}-{kind}.npz", vectors=vectors, seconds=seconds)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="+")
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--reviews", type=int, default=64)
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    samples = {
        kind: rows.text.drop_duplicates().sample(n, random_state=0).tolist()
        for kind, rows, n in [
            ("requests", intents(), options.requests),
            ("reviews", reviews(2000), options.reviews),
        ]
    }
    names, _, folders = zip(*(given.partition("=") for given in options.encoders), strict=True)
    python, table, cosines = install("sentence-transformers", _PACKAGES) / "python", [], []
    with tempfile.TemporaryDirectory() as saved:
        work = json.dumps([names, samples, saved])
        subprocess.run([python, "-c", _PEER], input=work, text=True, check=True)
        for k, (name, folder) in enumerate(zip(names, folders, strict=True)):
            encoder = fetch_encoder(folder or name)
            for kind, texts in samples.items():
                started = time.process_time()
                ours = encoder.embed(texts)
                seconds = time.process_time() - started
                with np.load(Path(saved, f"{k}-{kind}.npz")) as peer:
                    cosines.append((ours * peer["vectors"]).sum(axis=1).min())
                    rate, ratio = len(texts) / seconds, peer["seconds"] / seconds
                cells = f"{cosines[-1]:.6f}", f"{rate:.0f}", f"{ratio:.2f}×"
                table.append([encoder.info.name, f"{len(texts)} {kind}", *cells])
    print_table(["Encoder", "Texts", "Least cosine", "Texts a second", "÷ the peer's"], table)
    require(min(cosines) >= 0.999, "The embeddings differ from sentence-transformers'.")


if __name__ == "__main__":
    main()

#!/usr/bin/env bash
# Downloads distilbert/distilgpt2 (354 MB) from Hugging Face, once, and prints its folder.
set -euo pipefail
folder=$(cd "$(dirname "$0")" && pwd)/target/distilgpt2
mkdir -p "$folder"
for file in config.json tokenizer.json model.safetensors; do
    [[ -f $folder/$file ]] && continue
    curl -fsSL --retry 3 -o "$folder/part" "${HF_ENDPOINT:-https://huggingface.co}/distilbert/distilgpt2/resolve/main/$file"
    mv "$folder/part" "$folder/$file"
done
echo "$folder"

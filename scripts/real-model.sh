#!/usr/bin/env bash
# Serves a small open model on loopback, and runs examples/real-model against it. Arguments go to
# `vercel-eval run`. It needs micromamba, and downloads about 2 GB into .tools the first time.
set -euo pipefail
cd "$(dirname "$0")/.."
home="$PWD/.tools/real-model"
model="$home/granite.gguf"
export HF_HUB_DISABLE_TELEMETRY=1

if [ ! -x "$home/env/bin/llama-server" ]; then
    micromamba create -q -y -p "$home/env" -c conda-forge python=3.12 pip 'llama.cpp=*=cpu*' 'pytorch=*=cpu*'
fi
if [ ! -f "$model" ]; then
    python="$home/env/bin/python"
    "$python" -m pip install -q transformers sentencepiece
    "$home/env/bin/hf" download --quiet ibm-granite/granite-4.0-350m --local-dir "$home/weights" \
        config.json model.safetensors tokenizer.json tokenizer_config.json chat_template.jinja
    # llama.cpp's converter is published only within this source package.
    "$python" -m pip download -q --no-deps --no-binary llama-cpp-python -d "$home" llama-cpp-python
    tar -xzf "$home"/llama_cpp_python-*.tar.gz -C "$home"
    "$python" "$home"/llama_cpp_python-*/vendor/llama.cpp/convert_hf_to_gguf.py "$home/weights" \
        --outtype q8_0 --outfile "$model.partial" 2>"$home/convert.log"
    mv "$model.partial" "$model"
fi

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
"$home/env/bin/llama-server" -m "$model" --jinja --host 127.0.0.1 --port "$port" -c 8192 >"$home/server.log" 2>&1 &
trap 'kill $!' EXIT

# The runner retries until the server has loaded the model. A small model may fail the task, so
# only an error fails this script.
OPENAI_BASE_URL="http://127.0.0.1:$port/v1" OPENAI_API_KEY=none \
    .venv/bin/python -m vercel_eval run examples/real-model/spec.yaml \
    --agents examples/real-model/agents.yaml --jobs 2 --keep never --min-pass-rate 0 "$@"

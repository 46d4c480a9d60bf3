"""A chat server on loopback whose model names the last legal move, so that its score is known.

Usage: python scripted_model.py PORT
"""

import json
import re
import sys

import uvicorn
from fastapi import FastAPI, Response

app = FastAPI()
app.get("/health")(lambda: None)


@app.post("/v1/chat/completions")
def complete(request: dict) -> Response:
    moves = re.findall(r'Legal moves: ([^"\\]*)', json.dumps(request["messages"]))[-1]
    said = {"role": "assistant", "content": f"\\boxed{{{moves.split('; ')[-1]}}}"}
    key, kind = ("delta", ".chunk") if request.get("stream") else ("message", "")
    body = {"id": "0", "object": f"chat.completion{kind}", "created": 0, "model": "scripted"}
    text = json.dumps(body | {"choices": [{"index": 0, key: said, "finish_reason": "stop"}]})
    if request.get("stream"):
        return Response(f"data: {text}\n\ndata: [DONE]\n\n", media_type="text/event-stream")
    return Response(text, media_type="application/json")


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))

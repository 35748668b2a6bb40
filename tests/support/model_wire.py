"""One reply of a model, in each provider's wire format. A dict is a JSON body; a list is a stream of events."""

import json
from dataclasses import dataclass
from uuid import uuid4

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS


@dataclass(frozen=True)
class Reply:
    text: str
    tool: str | None = None
    arguments: dict | str | None = None  # text is for a free-form tool


def _id(prefix):
    return f"{prefix}{uuid4().hex[:24]}"


def anthropic(reply, request):
    blocks = [{"type": "text", "text": reply.text}]
    if reply.tool:
        blocks.append({"type": "tool_use", "id": _id("toolu_"), "name": reply.tool, "input": reply.arguments})
    stop = {"stop_reason": "tool_use" if reply.tool else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return message | stop | {"content": blocks, "usage": usage}
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": message | opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    closing = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}
    return [*events, closing, {"type": "message_stop"}]


def openai_chat(reply, request):
    message = {"role": "assistant", "content": reply.text}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        message["tool_calls"] = [{"index": 0, "id": _id("call_"), "type": "function", "function": function}]
    finish = {"index": 0, "finish_reason": "tool_calls" if reply.tool else "stop"}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": TOKENS}
    head = {"id": _id("chatcmpl-"), "created": 1, "model": request["model"]}
    if not request.get("stream"):
        return head | {"object": "chat.completion", "choices": [finish | {"message": message}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    events = [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [finish | {"delta": {}}]},
    ]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    return [*events, "[DONE]"]


def openai_responses(reply, request):
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    items = [{"type": "message", "id": _id("msg_"), "role": "assistant", "status": "completed", "content": [text]}]
    call = {"id": _id("fc_"), "call_id": _id("call_"), "name": reply.tool, "status": "completed"}
    if isinstance(reply.arguments, str):
        items.append(call | {"type": "custom_tool_call", "input": reply.arguments})
    elif reply.tool:
        items.append(call | {"type": "function_call", "arguments": json.dumps(reply.arguments)})
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": TOKENS,
    }
    head = {"id": _id("resp_"), "object": "response", "created_at": 1, "model": request["model"]}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if not request.get("stream"):
        return whole
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        if item["type"] == "message":
            empty, kind, delta = {"content": []}, "output_text", {"content_index": 0, "delta": reply.text}
        elif item["type"] == "custom_tool_call":
            empty, kind, delta = {"input": ""}, "custom_tool_call_input", {"delta": item["input"]}
        else:
            empty, kind, delta = {"arguments": ""}, "function_call_arguments", {"delta": item["arguments"]}
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": item | empty},
            {"type": f"response.{kind}.delta", "output_index": index, "item_id": item["id"]} | delta,
            {"type": "response.output_item.done", "output_index": index, "item": item},
        ]
    events.append({"type": "response.completed", "response": whole})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def gemini(reply, request):
    parts = [{"text": reply.text}]
    if reply.tool:
        parts.append({"functionCall": {"name": reply.tool, "args": reply.arguments}})
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": TOKENS,
        },
    }


ROUTES = {
    r"/v1/messages": anthropic,
    r"/v1/chat/completions": openai_chat,
    r"/v1/responses": openai_responses,
    r"/v1beta/models/[\w.-]+:generateContent": gemini,
    r"/v1beta/models/[\w.-]+:streamGenerateContent": lambda reply, request: [gemini(reply, request)],
}

"""An ACP agent that plays the steps in its prompt, which is JSON. It notes each request in the folder that it is given.

It uses no SDK, so that it can also misbehave.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

folder = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def receive():
    message = json.loads(sys.stdin.readline() or sys.exit())
    with open(folder / "received.jsonl", "a") as notes:
        print(json.dumps(message | {"pid": os.getpid()}), file=notes)
    return message


def update(session, **fields):
    send(method="session/update", params={"sessionId": session, "update": fields})


def say(session, text):
    update(session, sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def play(session, steps):
    for step in steps:
        match step:
            case str():
                say(session, step)
            case {"sessionUpdate": _}:
                update(session, **step)
            case {"ask": call}:
                options = [
                    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
                    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
                ]
                params = {"sessionId": session, "toolCall": call, "options": options}
                send(id="q", method="session/request_permission", params=params)
                if step.get("withdraw"):
                    time.sleep(0.1)
                    send(method="$/cancel_request", params={"requestId": "q"})
                answer = receive()
                if "optionId" in (outcome := answer.get("result", {}).get("outcome", {})):
                    say(session, outcome["optionId"])
                elif "error" not in answer:
                    receive()  # Both the cancellation and the answer come, in either order.
                    return {"result": {"stopReason": "cancelled"}}
            case {"wait": "for cancel"}:
                receive()
                return {"result": {"stopReason": "cancelled"}}
            case {"wait": "for ever"}:
                time.sleep(600)
            case {"show": "surroundings"}:
                say(session, json.dumps({"cwd": os.getcwd(), "env": dict(os.environ)}))
            case {"start": "a daemon"}:
                daemon = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
                with open(folder / "daemon", "w") as pid:
                    subprocess.run([sys.executable, "-c", daemon], stdout=pid, stdin=subprocess.DEVNULL)
            case {"crash": words}:
                print(words, file=sys.stderr, flush=True)
                os._exit(3)
            case {"answer": answer}:
                return answer
    return {"result": {"stopReason": "end_turn"}}


while request := receive():
    match request.get("method"), request.get("params"):
        case "initialize", _:
            print("Starting, which is not JSON")
            can = {"loadSession": True, "promptCapabilities": {"image": True}}
            send(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": can})
        case "session/new", _:
            (folder / (session := f"session-{uuid.uuid4()}")).touch()
            send(id=request["id"], result={"sessionId": session})
        case "session/load", {"sessionId": session} if (folder / session).exists():
            say(session, "Replayed")
            send(id=request["id"], result={})
        case "session/load", _:
            send(id=request["id"], error={"code": -32002, "message": "Resource not found"})
        case "session/prompt", {"sessionId": session, "prompt": blocks}:
            script = next(one["text"] for one in reversed(blocks) if one.get("text", "").startswith(('["', "[{")))
            send(id=request["id"], **play(session, json.loads(script)))

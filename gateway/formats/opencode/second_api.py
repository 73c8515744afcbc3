"""A session that is driven through opencode's newer `/api` routes has its messages in another table and shape."""

from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.opencode.records import Record
from gateway.formats.source_file import SourceFile
from gateway.formats.values import objects
from persistence.schema.usage import token_count


def as_record(file: SourceFile, line: int, id: str, kind: str, row: Json) -> Record | None:
    """The message in the usual shape."""
    info: Json = {"role": "user", "time": row.get("time")}
    match kind:
        case "user":
            parts = [{"type": "text", "text": row.get("text")}, *map(_file, objects(row.get("files")))]
        case "synthetic" | "system":
            parts = [{"type": "text", "text": row.get("text"), "synthetic": True}]
        case "shell":
            parts = [{"type": "text", "text": f"$ {row.get('command')}\n{row.get('output')}", "synthetic": True}]
        case "compaction":
            info |= {"role": "assistant", "summary": True, "time": mapping(row.get("time")) | {"completed": True}}
            parts = [{"type": "text", "text": row.get(name, "")} for name in ("summary", "recent")]
        case "assistant":
            info |= _reply(row)
            parts = [_tool(part) if part.get("type") == "tool" else part for part in objects(row.get("content"))]
        case _:
            if kind not in ("agent-switched", "model-switched"):
                file.unknown_kinds[kind] += 1
            return None
    return Record(line, id, info, [part | {"id": f"{id}-{index}"} for index, part in enumerate(parts)])


def _reply(row: Json) -> Json:
    tokens, error = mapping(row.get("tokens")), row.get("error")
    return {
        "role": "assistant",
        "modelID": mapping(row.get("model")).get("id"),
        "tokens": tokens | {"total": token_count(*tokens.values(), *mapping(tokens.get("cache")).values())},
        "error": error and {"name": "error", "data": error},
    }


def _tool(part: Json) -> Json:
    state = mapping(part.get("state"))
    content, paths = objects(state.get("content")), state.get("outputPaths")
    usual = {
        "output": "\n".join(text for item in content if (text := string(item.get("text")))),
        "error": mapping(state.get("error")).get("message"),
        "attachments": list(map(_file, content + objects(state.get("attachments")))),
        "metadata": {"outputPath": paths[0]} if paths and isinstance(paths, list) else {},
    }
    return {"type": "tool", "tool": part.get("name"), "callID": part.get("id"), "state": state | usual}


def _file(item: Json) -> Json:
    return {"type": "file", "url": item.get("uri"), "mime": item.get("mime"), "filename": item.get("name")}

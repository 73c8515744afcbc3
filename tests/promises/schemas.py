"""Compares a recorded JSON Schema with today's. A change that it does not understand counts as a loss."""

LOWER = {"minimum", "exclusiveMinimum", "minLength", "minItems"}
UPPER = {"maximum", "exclusiveMaximum", "maxLength", "maxItems"}
UNDERSTOOD = LOWER | UPPER | {"type", "enum", "properties", "required", "items", "discriminator"}


class Comparison:
    """What callers send must still be accepted. What they receive must keep its fields, types and values."""

    def __init__(self, then, now, *, sent):
        self.then, self.now, self.sent = then, now, sent

    def losses(self, old, new, where, within=()):
        if (old, new) in within:  # Blocks hold blocks.
            return []
        within = (*within, (old, new))
        olds, news, found = _forms(old, self.then), _forms(new, self.now), []
        for form in olds:
            tries = [list(self._of_form(form, other, where, within)) for other in news if _alike(form, other)]
            found += min(tries, key=len, default=[f"{where}: lost the form {form.get('type')} {_tag(form)}"])
        if not self.sent and {} not in olds and {one.get("type") for one in news} - {one.get("type") for one in olds}:
            found.append(f"{where}: may have a new type")
        return found

    def _of_form(self, old, new, where, within):
        if "enum" in new and ("enum" not in old or any(value not in new["enum"] for value in old["enum"])):
            yield f"{where}: lost values"
        for key in new.keys() & (LOWER | UPPER):
            if self.sent and (key not in old or (new[key] > old[key] if key in LOWER else new[key] < old[key])):
                yield f"{where}: has a tighter {key}"
        for key in (old.keys() | new.keys()) - UNDERSTOOD:
            if old.get(key, ...) != new.get(key, ...) and (self.sent or not _rules_out_more(key, old, new)):
                yield f"{where}: has another {key}"
        was, now = set(old.get("required", ())), set(new.get("required", ()))
        for name in now - was if self.sent else was - now:
            yield f"{where}.{name}: is {'now required' if self.sent else 'no longer certain'}"
        for name, schema in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.losses(schema, new["properties"][name], f"{where}.{name}", within)
            else:
                yield f"{where}.{name}: is gone"
        if isinstance(old.get("items"), list) or isinstance(new.get("items"), list):  # A tuple.
            if old.get("items") != new.get("items"):
                yield f"{where}: has other items"
        elif "items" in old or "items" in new:
            yield from self.losses(old.get("items") or {}, new.get("items") or {}, f"{where}[]", within)


def _rules_out_more(key, old, new):
    """Whether a result's `not` list only grew, as it does when a new event type gets its own schema."""
    was, now = old.get(key), new.get(key)
    return key == "not" and was and now and {*was, *now} == {"enum"} and set(was["enum"]) <= set(now["enum"])


def _forms(schema, entries):
    """The alternatives of a schema, with references followed."""
    rest = dict(schema)
    if reference := rest.pop("$ref", None):
        parts = [entries.get(f"type {reference.rpartition('/')[2]}", {"type": "missing"})]
    elif not (parts := rest.pop("anyOf", None) or rest.pop("oneOf", None)):
        if "const" in rest:
            rest["enum"] = [rest.pop("const")]
        return [rest]
    return [_both(rest, form) for part in parts for form in _forms(part, entries)]


def _both(outer, inner):
    merged = outer | inner
    if "properties" in outer:
        merged["properties"] = outer["properties"] | inner.get("properties", {})
        merged["required"] = outer.get("required", []) + inner.get("required", [])
    return merged


def _tag(form):
    tag = form.get("properties", {}).get("type", {})
    return [tag["const"]] if "const" in tag else tag.get("enum", [])


def _alike(old, new):
    same = new.get("type") in (None, old.get("type")) or (old.get("type"), new["type"]) == ("integer", "number")
    return same and set(_tag(old)) <= set(_tag(new))

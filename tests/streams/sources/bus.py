"""OpenCode's bus events, in a few words each."""


def event(type, **properties):
    return {"type": type, "properties": properties}


def about(type, **properties):
    return event(type, sessionID="s", **properties)


def info(id, role, created, completed=None, **fields):
    times = {"created": created} | ({"completed": completed} if completed else {})
    return {"id": id, "sessionID": "s", "role": role, "time": times, **fields}


def prompt(id, created, **fields):
    return event("message.updated", info=info(id, "user", created, **fields))


def reply(id, created, completed=None, **fields):
    return event("message.updated", info=info(id, "assistant", created, completed, **fields))


def part(text, message="a", **fields):
    fields = {"id": "p", "sessionID": "s", "messageID": message, "type": "text", "text": text} | fields
    return event("message.part.updated", part=fields)


def delta(text, message="a", field="text"):
    return about("message.part.delta", messageID=message, partID="p", field=field, delta=text)


def status(type):
    return about("session.status", status={"type": type})


def session(updated, revert=None):
    mark = {"revert": {"messageID": revert}} if revert else {}
    return event("session.updated", info={"id": "s", "time": {"updated": updated}, **mark})


def turn(number):
    """A whole turn, whose reply is three identical deltas."""
    user, assistant, at = f"u{number}", f"a{number}", number * 100
    return [
        prompt(user, at),
        status("busy"),
        reply(assistant, at + 1, parentID=user),
        part("", assistant),
        *[delta("é", assistant)] * 3,
        part("ééé", assistant, time={"end": at + 2}),
        reply(assistant, at + 1, at + 3, parentID=user, finish="stop"),
        status("idle"),
    ]


def with_ids(events):
    return [each | {"id": f"evt_{number}"} for number, each in enumerate(events)]


def with_times(events):
    return [{"timestamp": 1000 + number // 2, "event": each} for number, each in enumerate(events)]


def envelope(number, type, data):
    at = f"2026-03-01T10:00:{number:02}Z"
    return {"eventId": number, "sessionId": "cloud", "streamEventType": type, "timestamp": at, "data": data}


def in_cloud(events):
    return [envelope(number, "kilocode", each) for number, each in enumerate(events, 1)]

"""A team's agent that copies text into its table and its topic, and raises on one chosen state."""

import os

from turnfold.streams import app

REFUSED_STATE = "TEST_REFUSED_STATE"

texts = app.Table("texts")
copies = app.topic("copies")


@app.agent(app.admitted)
async def copy(events):
    async for event in events.filter(lambda event: getattr(event, "text", None)):
        if getattr(event, "state", "") == os.environ.get(REFUSED_STATE, "?"):
            raise ValueError
        texts[event.text] = event.text
        await copies.send(key=event.text, value=event.text)

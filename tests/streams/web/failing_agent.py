"""A team's agent with a bug, for `turnfold worker --app`."""

from turnfold.streams import app


@app.agent(app.admitted)
async def fussy(events):
    async for event in events:
        if getattr(event, "state", None) == "poison":
            raise ValueError

"""A team's agent whose count shows any event that it saw twice, or never."""

from turnfold.streams.engine.agents import app

counts = app.Table("counts", default=int)


@app.agent(app.admitted)
async def count(events):
    async for _ in events:
        counts["events"] += 1

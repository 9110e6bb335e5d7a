"""The peers of a forecast: FastAPI routes that take a body and compute nothing. The argument is a port."""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from pydantic import BaseModel

app = FastAPI()


class Forecast(BaseModel):
    model: str
    x: list[list[list[float]]]
    tolerance: dict[str, float]


@app.post("/typed")
async def typed(body: Forecast) -> dict[str, bool]:
    return {"ok": True}


@app.post("/untyped")
async def untyped(body: dict[str, Any]) -> dict[str, bool]:
    return {"ok": True}


@app.post("/bytes")
async def unparsed(request: Request) -> dict[str, bool]:
    await request.body()
    return {"ok": True}


if __name__ == "__main__":
    from worker.loading import long_lived

    with long_lived():
        server = uvicorn.Server(uvicorn.Config(app, port=int(sys.argv[1]), log_config=None, access_log=False))
    server.run()

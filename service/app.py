"""The FastAPI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import anyio
from fastapi import Depends, FastAPI, Request
from fastapi_offline import FastAPIOffline

from service.context import Context, authorized_context
from service.http.access import AccessControl
from service.http.middleware import RequestLogging
from service.http.openapi import complete
from service.http.problems import answer_with_problems
from service.http.query import check_query
from service.prediction.warming import follow_promotions
from service.routes import (
    attack,
    certificates,
    console,
    contingencies,
    datasets,
    evaluate,
    feeds,
    health,
    identity,
    imports,
    jobs,
    kserve,
    models,
    predict,
    train,
    views,
)
from worker.config.settings import Settings, read_settings
from worker.jobs.maintenance import Maintenance, every_second
from worker.storage.feeds import close_deleted_feeds

_ROUTE_THREADS = 256
"""Enough threads that requests which are blocked on Redis leave some for those that do not need it."""


async def _refuse_unknown_query(request: Request) -> None:
    check_query(request.query_params, [parameter.alias for parameter in request.scope["route"].dependant.query_params])


def create_app(settings: Settings | None = None) -> FastAPI:
    """Nothing is opened until the application starts."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        context = app.state.context = Context(settings or read_settings())
        app.state.access = AccessControl(context.settings, context.folder)
        anyio.to_thread.current_default_thread_limiter().total_tokens = _ROUTE_THREADS
        stop = threading.Event()
        every_second(Maintenance(context.settings, context.folder, context.jobs, context.broker).steps(), stop)
        # It has its own thread, so that it goes on while Redis does not answer.
        every_second([context.loaded.forget_deleted, close_deleted_feeds], stop)
        warming = every_second([follow_promotions], stop)
        try:
            yield
        finally:
            stop.set()
            await anyio.to_thread.run_sync(warming.join)
            context.loaded.clear()

    app = FastAPIOffline(
        title="lipserve",
        version=version("lipserve"),
        summary="Graph neural networks with a proof of how far bad input can move each prediction.",
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (
        datasets,
        views,
        train,
        attack,
        evaluate,
        jobs,
        predict,
        feeds,
        certificates,
        models,
        imports,
        kserve,
        identity,
        health,
    ):
        # The route for predictions makes these two checks itself, in a fraction of the time.
        checks = [] if module is predict else [Depends(authorized_context), Depends(_refuse_unknown_query)]
        app.include_router(module.router, dependencies=checks)
    app.include_router(contingencies.router)  # Its routes check their own query strings.
    app.include_router(console.router)
    answer_with_problems(app)
    app.add_middleware(RequestLogging)
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        """Made when it is first asked for, since that would add a tenth to the time of a start."""
        document = generate()
        complete(document)
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    return app

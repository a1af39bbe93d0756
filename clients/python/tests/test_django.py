"""Both middlewares around Django, as its wsgi.py and asgi.py would have them."""

import django.urls
import pytest
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse

from redis_ratelimit import AsyncLimiter, Limiter, asgi, wsgi
from servers import HOST, PATIENCE
from web import get, serving, serving_wsgi

TOKENS = "FIXED 1000 1h OF tokens"
LIMITER = {"on_failure": "closed", "timeout": PATIENCE}
OPTIONS = {"plan": f"api: 2/hour, {TOKENS}", "cost": {"tokens": 500}, "settles": True}


def wsgi_view(request):
    wsgi.settle(request.environ, {"tokens": 120})
    return HttpResponse()


async def asgi_view(request):
    await asgi.settle(request.scope, {"tokens": 120})
    return HttpResponse()


urlpatterns = [django.urls.path("wsgi", wsgi_view), django.urls.path("asgi", asgi_view)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=[HOST], LOGGING_CONFIG=None)


def under_wsgi(server):
    limiter = Limiter(server.client(), **LIMITER)
    app = wsgi.RateLimitMiddleware(get_wsgi_application(), limiter=limiter, **OPTIONS)
    return serving_wsgi(app)


def under_asgi(server):
    limiter = AsyncLimiter(server.async_client(), **LIMITER)
    return serving(asgi.RateLimitMiddleware(get_asgi_application(), limiter=limiter, **OPTIONS))


@pytest.mark.parametrize(("site", "path"), [(under_wsgi, "/wsgi"), (under_asgi, "/asgi")])
def test_a_view_settles_and_the_third_request_is_refused(server, site, path):
    with site(server) as port:
        responses = [get(port, path) for _ in range(3)]
    assert [response.status for response in responses] == [200, 200, 429]
    assert all('"2-in-3600s";q=2' in each.headers["RateLimit-Policy"] for each in responses)
    assert server.used(f"ratelimit:api:{HOST}", TOKENS) == 240

import pytest

from tests.support.raw_bot import http


@pytest.fixture
def unreliable(serve_bot):
    """A bot that is down until its `is_up` is set."""

    def answer(request):
        if not bot.is_up:
            return http(status="503 Down")
        return http({}) if request.method == "GET" else http()

    bot = serve_bot(answer, on_other=answer)
    bot.is_up = False
    return bot

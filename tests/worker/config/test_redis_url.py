import pytest
from redis import RedisError

from tests.guarded_redis import SECRET, fill, guarded_redis
from worker.config.settings import Settings
from worker.errors import StartError
from worker.jobs.broker import Broker
from worker.jobs.store import JobStore
from worker.storage.folder import DataFolder


@pytest.fixture(scope="module")
def server(tmp_path_factory, program):
    with guarded_redis(tmp_path_factory.mktemp("guarded"), program("openssl")) as values:
        yield values


def store(url, folder):
    return JobStore(Settings(redis_url=url, data_dir=folder), DataFolder(folder))


@pytest.mark.parametrize(
    "template",
    [
        "redis://:{password}@{tcp}/2",
        "redis://:{password}@{tcp}/2?db=3",
        "redis://{tcp}?password={password}",
        "redis://{tcp}?db=3&username=alice&password={alice}",
        "redis://alice:{alice}@{tcp}?socket_timeout=5&socket_connect_timeout=1.5&socket_keepalive=true",
        "redis://:{password}@{tcp}?health_check_interval=10&retry_on_timeout=yes&max_connections=50&protocol=3",
        "unix://{socket}?db=4&password={password}&socket_timeout=3",
        "unix://{socket}?username=alice&password={alice}",
        "unix://alice:{alice}@{socket}?db=4",
        "rediss://{tls}?db=5&password={password}&ssl_ca_certs={certificate}",
        "rediss://:{password}@{tls}/5?ssl_cert_reqs=none&ssl_check_hostname=no",
        "rediss://:{password}@{tls}?ssl_cert_reqs=required&ssl_ca_certs={certificate}&ssl_certfile={certificate}"
        "&ssl_keyfile={key}&ssl_min_version=771",
    ],
)
def test_the_broker_delivers_through_the_database_of_the_store(server, template, tmp_path):
    jobs = store(fill(template, server), tmp_path)
    broker = Broker(jobs)
    broker.send("j-1")
    assert len(jobs.redis.keys(f"{broker.queue}*")) == 1
    with broker.celery.connection_for_read() as connection:
        assert connection.SimpleQueue(broker.celery.amqp.queues[broker.queue]).get(timeout=10).headers["id"] == "j-1"
        assert SECRET not in connection.as_uri()


@pytest.mark.parametrize(
    "template",
    [
        "redis://{tcp}?password=wrong-{password}",
        "unix://{socket}?password=wrong-{password}",
        "rediss://{tls}?password={password}",
        "rediss://{tls}?password={password}&ssl_check_hostname=false",
    ],
)
def test_a_wrong_password_or_an_untrusted_certificate_stops_both(server, template, tmp_path, caplog):
    jobs = store(fill(template, server), tmp_path)
    with pytest.raises(RedisError) as refusal:
        jobs.live_workers()
    Broker(jobs).send("j-1")
    assert "not yet sent" in caplog.text
    assert SECRET not in caplog.text + str(refusal.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"redis://:{SECRET}/rest@localhost", "port"),
        (f"redis://:123/{SECRET}@localhost", "number of a database"),
        (f"redis://:123?{SECRET}@localhost", "where none belongs"),
        (f"redis://localhost?password=a#{SECRET}", "where none belongs"),
        (f"redis://localhost?password=a&{SECRET}=b", "one of its options"),
        (f"redis://:{SECRET}@localhost?db=first", "not a number"),
        (f"redis://:{SECRET}@localhost?ssl_cert_reqs=none", "rediss://"),
        (f"rediss://:{SECRET}@localhost?ssl_cert_reqs=CERT_NONE", "required, optional or none"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_being_quoted(url, cause):
    settings = Settings(redis_url=url)
    with pytest.raises(StartError, match=cause) as refusal:
        settings.require_redis()
    assert SECRET not in str(refusal.value) + repr(settings)
    assert refusal.value.__context__ is None

"""The server as real processes, spoken to over real sockets."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest
from prometheus_client.parser import text_string_to_metric_families

from abo_core.errors import AboError
from abo_core.settings import Settings
from abo_serving.limits import MAX_BATCH, MAX_BODY_BYTES, MAX_HEAD_BYTES, REQUEST_SECONDS
from abo_serving.server import serve
from tests.support.runs import numbered, publish_run
from tests.support.servers import request, running_server, wait_until

P = numbered(40)
LOOKUP = f"/v1/recommendations?item_id={P[0]}"
GET = f"GET {LOOKUP} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
POST = b"POST /v1/recommendations/batch HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


def post(body):
    content = json.dumps(body).encode()
    return POST + b"Content-Length: %d\r\n\r\n" % len(content) + content


def receive(client):
    response = HTTPResponse(client)
    response.begin()
    return response, json.loads(response.read())


def receive_all(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def refuses_connections(server):
    try:
        server.socket().close()
    except ConnectionError:
        return True
    return False


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"))
    publish_run(settings, "a", [*P, "靴"], length=21)
    return settings.home


@pytest.fixture(scope="module")
def server(home):
    with running_server(home) as server:
        yield server


def test_it_starts_on_loopback_without_a_home_and_follows_publishes(tmp_path):
    settings = Settings(home=tmp_path / "home")
    with running_server(settings.home) as server:
        assert server.host == "127.0.0.1"
        assert server.request(LOOKUP)[0] == 503
        assert not settings.home.exists()
        first = publish_run(settings, "a")
        assert server.request(LOOKUP)[1]["generation"] == first
        second = publish_run(settings, "b")
        time.sleep(1)
        assert server.request(LOOKUP)[1]["generation"] == second


def test_a_port_in_use(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(AboError, match=f"^cannot listen on 127.0.0.1:{port}: Address already"):
            serve(Settings(home=home, serve={"port": port}), print)


def test_it_stops_when_the_callback_fails(home):
    ports = []

    def on_ready(url):
        ports.append(int(url.rpartition(":")[2]))
        raise LookupError

    with pytest.raises(LookupError):
        serve(Settings(home=home, serve={"port": 0, "workers": 1}), on_ready)
    with socket.create_server(("127.0.0.1", ports[0])) as free:
        assert free.getsockname()[1] == ports[0]


def test_keep_alive_and_pipelining(server):
    chunked = CHUNKED + b'5\r\n{"ite\r\nb\r\nm_ids": []}\r\n0\r\n\r\n'
    with server.socket() as client:
        client.sendall(GET)
        assert receive(client)[0].status == 200
        client.sendall(GET + post({"item_ids": P[:1]}) + chunked + GET.replace(b"GET", b"HEAD"))
        client.sendall(GET.replace(b"localhost", b"localhost\r\nConnection: close"))
        answers = receive_all(client)
    assert answers.count(b"HTTP/1.1 200 OK") == 5
    assert answers.count(b'"generation"') == 4


@pytest.mark.parametrize(
    "message",
    [
        post({"item_ids": ["a"]}),
        CHUNKED + b'13\r\n{"item_ids":\r\n\r\n["a\r\n3\r\n"]}\r\n0\r\n\r\n',
    ],
    ids=["length", "chunks"],
)
def test_a_request_may_arrive_byte_by_byte(server, message):
    with server.socket() as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in message:
            client.send(bytes([byte]))
            time.sleep(0.001)
        assert receive(client)[1]["results"][0]["item_id"] == "a"


def test_expect_continue(server):
    with server.socket() as client:
        client.sendall(POST + b"Expect: 100-continue\r\nContent-Length: 16\r\n\r\n")
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b'{"item_ids": []}')
        assert receive(client)[0].status == 200


def test_long_and_unescaped_urls(server):
    with server.socket() as client:
        client.sendall(GET.replace(P[0].encode(), f"靴&exclude={'x' * 30_000}".encode()))
        assert receive(client)[1]["fallback"] is False


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, b"hello\r\n\r\n"),
        (400, POST + b"Content-Length: -1\r\n\r\n"),
        (400, POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        (400, CHUNKED + b"zz\r\n\r\n"),
        (413, post({"item_ids": ["x" * MAX_BODY_BYTES]})),
        (413, CHUNKED + b"200000\r\n" + bytes(0x200000) + b"\r\n0\r\n\r\n"),
        (414, b"GET /" + b"x" * MAX_HEAD_BYTES + b" HTTP/1.1\r\n\r\n"),
        (431, POST + b"Cookie: " + b"x" * MAX_HEAD_BYTES + b"\r\n\r\n"),
        (431, POST + b"A: b\r\n" * 200 + b"\r\n"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_never_reaches_the_app_is_a_problem_too(server, status, message):
    with server.socket() as client:
        client.sendall(message)
        response, problem = receive(client)
        assert response.getheader("Content-Type") == "application/problem+json"
        assert response.status == problem["status"] == status
        assert client.recv(1) == b""


def test_slow_clients_hold_up_nobody_and_are_let_go(server):
    large = post({"item_ids": P[:1] * MAX_BATCH, "fields": ["title", "category", "price"]})
    with ExitStack() as stack:
        idle, deaf, *halfway = (stack.enter_context(server.socket()) for _ in range(100))
        deaf.sendall(large * 10)  # and never reads the answers
        for number, client in enumerate(halfway):
            client.sendall(GET[:20] if number % 2 else large[:-20])
        started = time.monotonic()
        assert [server.request(LOOKUP)[0] for _ in range(20)] == [200] * 20
        assert time.monotonic() - started < REQUEST_SECONDS / 2
        assert {receive(client)[0].status for client in halfway} == {408}
        idle.sendall(GET)
        assert receive(idle)[0].status == 200


def test_metrics_add_up_across_workers_and_restarts(home):
    def total(server, name, **labels):
        families = text_string_to_metric_families(server.request("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    with running_server(home, workers=2) as server:
        workers = server.workers()
        for paused in workers:  # so that each serves some
            os.kill(paused, signal.SIGSTOP)
            try:
                for path in [LOOKUP] * 5 + [LOOKUP + "-unknown"]:
                    server.request(path)
            finally:
                os.kill(paused, signal.SIGCONT)
        assert total(server, "abo_lookups_total", outcome="list") == 10
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: not set(workers) & set(server.workers()))
        server.request(LOOKUP)
        route = "/v1/recommendations"
        assert total(server, "abo_requests_total", route=route, status="200") == 13
        assert total(server, "abo_request_duration_seconds_count", route=route) == 13
        assert total(server, "abo_lookups_total", outcome="fallback") == 2
        assert total(server, "abo_products") == 41
        assert total(server, "abo_data_age_seconds") > 0


@pytest.mark.parametrize(
    "stop",
    [lambda pid: os.kill(pid, signal.SIGTERM), lambda pid: os.killpg(pid, signal.SIGINT)],
    ids=["terminate", "ctrl-c"],
)
def test_shutdown_finishes_requests_in_flight(home, stop):
    message = post({"item_ids": P})
    with running_server(home) as server, server.socket() as slow, server.connection() as idle:
        assert request(idle, LOOKUP)[0] == 200
        slow.sendall(message[:-10])
        stop(server.process.pid)
        wait_until(lambda: refuses_connections(server))
        assert idle.sock.recv(1) == b""
        slow.sendall(message[-10:])
        response, answer = receive(slow)
        assert (len(answer["results"]), response.getheader("Connection")) == (40, "close")
        assert server.process.wait(10) == 0


def test_shutdown_answers_connections_that_were_still_queued(home):
    with running_server(home) as server, ExitStack() as stack:
        (worker,) = server.workers()
        os.kill(worker, signal.SIGSTOP)
        clients = [stack.enter_context(server.socket()) for _ in range(50)]
        for client in clients:
            client.sendall(GET)
        server.process.terminate()
        time.sleep(0.3)
        os.kill(worker, signal.SIGCONT)
        assert [receive(client)[0].status for client in clients] == [200] * 50


def test_a_worker_that_is_still_booting_stops_too(home):
    with running_server(home) as server:
        (worker,) = server.workers()
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: set(server.workers()) - {worker})
        time.sleep(0.3)
        server.process.terminate()
        server.process.wait(15)  # the master would kill it after 25 seconds


def test_killing_the_caller_frees_the_port(home):
    with running_server(home) as server:
        server.process.kill()
        wait_until(lambda: refuses_connections(server))


def test_lookups_that_arrive_together_get_their_own_answers(server):
    queries = [
        f"item_id={item_id}&limit={limit}" for item_id in (*P[:5], "f2", "?") for limit in (2, 3)
    ]
    queries += ["family_id=f1&limit=2", f"item_id={'x' * 2000}&limit=3", "placement=new", "limit=0"]
    paths = [f"/v1/recommendations?{query}" for query in queries]
    expected = [server.request(path) for path in paths]
    (worker,) = server.workers()
    with ExitStack() as stack:
        clients = [stack.enter_context(server.connection()) for _ in paths]
        for client in clients:
            request(client, "/healthz")
        os.kill(worker, signal.SIGSTOP)
        for client, path in zip(clients, paths, strict=True):
            client.request("GET", path)
        os.kill(worker, signal.SIGCONT)
        responses = [client.getresponse() for client in clients]
        assert [(response.status, json.load(response)) for response in responses] == expected


def test_a_client_that_has_finished_sending_gets_its_answer(server):
    with server.socket() as client:
        client.sendall(GET)
        client.shutdown(socket.SHUT_WR)
        assert receive(client)[0].status == 200

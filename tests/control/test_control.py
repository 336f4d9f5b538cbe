import http.client
import json
import socket
from urllib.parse import urlsplit

import pytest
from pythonosc.osc_message import OscMessage
from pythonosc.udp_client import SimpleUDPClient
from servers import wait_for
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import rtsep
from rtsep.control.access import Access
from rtsep.control.dashboard import serving_dashboard
from rtsep.control.osc import serving_osc
from rtsep.control.playback import Playback
from rtsep.lab.demo import ARRAY, MIXTURE


@pytest.fixture
def playing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Playback([MIXTURE], rtsep.Config(array=ARRAY, azimuth_deg=30)) as playback:
        yield playback


def test_other_sites_are_refused(playing):
    with serving_dashboard(playing, port=0) as address:
        place = urlsplit(address).netloc
        for headers, status in [
            ({}, 200),
            ({"Host": "rebound.example"}, 403),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            connection = http.client.HTTPConnection(place)
            connection.request("GET", "/", headers=headers)
            assert connection.getresponse().status == status
            connection.close()
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{place}/socket", origin="http://127.0.0.1:1", proxy=None)


def test_any_host_but_loopback_needs_its_token(playing):
    with serving_dashboard(playing, "127.0.0.2", 0) as address:  # stands in for a network address
        place, query = urlsplit(address).netloc, urlsplit(address).query
        for wrong in ("", "token=wrong", query[:-1], "token=%C3%A9"):
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"ws://{place}/socket?{wrong}", proxy=None)
        with connect(f"ws://{place}/socket?{query}", proxy=None, close_timeout=0.2) as client:
            assert "introduction" in json.loads(client.recv())
    assert Access("0.0.0.0", "t").refusal("/?token=t", ["rebound.example"], [])


def test_bad_requests_get_an_error_and_change_nothing(playing):
    before = playing.processor.config
    requests = [
        "[",
        "[]",
        "{}",
        '{"set": 3}',
        '{"set": {"model": "x"}}',
        '{"set": {"volume_db": NaN}}',
        '{"set": {"volume_db": null}}',
        '{"pick": 99}',
        b"\xff",
        "[" * 4000,
    ]
    with (
        serving_dashboard(playing, port=0) as address,
        connect(f"ws://{urlsplit(address).netloc}/socket", proxy=None, close_timeout=0.2) as client,
    ):
        for request in requests:
            client.send(request)
            assert next(message for message in client if isinstance(message, str) and message.startswith('{"error"'))
    assert playing.processor.config == before


def test_osc_sets_every_kind_of_control_and_reports_the_talkers(playing, caplog):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(20)
        with serving_osc(playing, 0, str(listener.getsockname()[1])) as port:
            client = SimpleUDPClient("127.0.0.1", port)
            listener.sendto(b"\xff#bundle", ("127.0.0.1", port))
            listener.sendto(b"#bundle\0" + bytes(8) + (-4).to_bytes(4, signed=True), ("127.0.0.1", port))
            client.send_message("/rtsep/volume_db", -20)
            listener.sendto(b"/rtsep/volume_db\0\0\0\0,N\0\0", ("127.0.0.1", port))
            for address, value in [
                ("volume_db", "none"),
                ("azimut", 3),
                ("volume_db", 99),
                ("method", "soft"),
                ("width_deg", 20),
                ("yaw_deg", 2.5),
            ]:
                client.send_message(f"/rtsep/{address}", value)
            messages = (OscMessage(listener.recv(4096)) for _ in range(2000))
            number, *_ = next(
                message.params
                for message in messages
                if message.address == "/rtsep/talker" and abs(message.params[1] - 150) < 10
            )
            client.send_message("/rtsep/pick", number)
            wait_for(lambda: playing.processor.config.lock_on, what="the pick")
            config = playing.processor.config
            client.send_message("/rtsep/follow", [])
            wait_for(lambda: playing.processor.config.azimuth_deg is None, what="follow mode")
    assert (config.method, config.width_deg, config.yaw_deg, config.volume_db) == ("soft", 20, 2.5, -20)
    assert "6 messages were ignored" in caplog.text
    assert config.azimuth_deg == pytest.approx(152, abs=10)
    assert "Did you mean '/rtsep/azimuth_deg'" in caplog.text

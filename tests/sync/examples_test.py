"""Runs the chat server, the proxy and the hedged request. Usage: examples_test.py EXAMPLES_FOLDER [unittest arguments]"""

import socket
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from servers_test import EXAMPLES, LARGE, PATIENCE, Server, read_to_end, reset

NEVER = 600_000  # Milliseconds that no passing test waits for.
STOPPING = b"* the server is stopping\n"


class Case(unittest.TestCase):
    def keep(self, resource):
        self.addCleanup(resource.close)
        return resource

    def bound(self):
        """A port of this test's own, which refuses connections until it listens."""
        held = self.keep(socket.socket())
        held.bind(("127.0.0.1", 0))
        held.settimeout(PATIENCE)
        return held

    def listener(self):
        held = self.bound()
        held.listen(64)
        return held

    def accept(self, listener):
        accepted = self.keep(listener.accept()[0])
        accepted.settimeout(PATIENCE)
        return accepted


def port(bound):
    return bound.getsockname()[1]


class Guest:
    """A chat client that has joined."""

    def __init__(self, server):
        self.socket = server.connect()
        self.lines = server.sockets.enter_context(self.socket.makefile("rb"))
        self.name = self.lines.readline().split()[1]

    def hear_until(self, last):
        """The lines before `last`."""
        heard = []
        while (line := self.lines.readline()) != last:
            assert line, f"the stream ended before {last}"
            heard.append(line)
        return heard


class ChatServer(Case):
    def test_all_hear_every_line_in_one_order_and_a_flood_evicts_nobody_who_reads(self):
        with Server("chat_server", "--patience", NEVER) as server, ThreadPoolExecutor(8) as pool:
            guests = [Guest(server) for _ in range(4)]
            for guest in guests[:-1]:
                guest.hear_until(b"* guest4 joined\n")
            for guest in guests:
                pool.submit(guest.socket.sendall, b"".join(b"%d\r\n" % n for n in range(1000)))
            heard = list(pool.map(lambda guest: [guest.lines.readline() for _ in range(4000)], guests))
            self.assertTrue(all(lines == heard[0] for lines in heard))
            for guest in guests:
                self.assertEqual([line for line in heard[0] if line.startswith(guest.name)],
                                 [b"%s: %d\n" % (guest.name, n) for n in range(1000)])

    def test_each_way_of_leaving_is_announced(self):
        with Server("chat_server") as server:
            witness, polite, wordy, abrupt = (Guest(server) for _ in range(4))
            polite.socket.sendall(b"bye")
            polite.socket.shutdown(socket.SHUT_WR)
            self.assertTrue(polite.lines.read().endswith(b"guest2: bye\n"))
            witness.hear_until(b"* guest2 left\n")
            wordy.socket.sendall(b"x" * 5000 + b"\n")
            self.assertRegex(witness.lines.readline(), rb"^\* guest3 was cut off: Line too long")
            abrupt.lines.close()
            reset(abrupt.socket)
            self.assertRegex(witness.lines.readline(), rb"^\* guest4 (was cut off|left)")

    def test_a_client_that_does_not_read_is_evicted_and_the_others_lose_nothing(self):
        with Server("chat_server", "--patience", 200) as server:
            deaf, speaker = Guest(server), Guest(server)
            # One line at a time, so that no write to the speaker ever has to wait.
            for n in range(100_000):
                text = b"%4000d\n" % n
                speaker.socket.sendall(text)
                if notices := speaker.hear_until(b"guest2: " + text):
                    break
            self.assertEqual(notices, [b"* guest1 was evicted for reading too slowly\n"])
            self.assertRaises(ConnectionResetError, deaf.lines.read)

    def test_sigterm_delivers_what_is_queued_and_waits_for_the_clients_to_leave(self):
        with Server("chat_server", "--patience", NEVER, "--grace", NEVER) as server:
            behind, speaker = Guest(server), Guest(server)
            said = [b"%4000d\n" % n for n in range(250)]
            for text in said:
                speaker.socket.sendall(text)
                speaker.hear_until(b"guest2: " + text)
            server.process.terminate()
            self.assertEqual(speaker.lines.read(), STOPPING)
            behind.socket.sendall(b"too late\n")
            self.assertTrue(behind.lines.readlines()
                            == [b"* guest2 joined\n", *(b"guest2: " + text for text in said), STOPPING])
            self.assertIsNone(server.process.poll())
            server.sockets.close()
            self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_a_client_that_jams_the_room_holds_a_stop_up_only_for_the_grace(self):
        with Server("chat_server", "--patience", NEVER, "--grace", 50) as server:
            jammer = Guest(server)
            jammer.socket.settimeout(0.2)
            with self.assertRaises(TimeoutError):
                while True:
                    jammer.socket.sendall(b"x" * 4000 + b"\n")
            server.process.terminate()
            self.assertEqual(server.process.wait(PATIENCE), 0)


class TcpProxy(Case):
    def connect_through(self, proxy, listener):
        client = proxy.connect()
        return client, self.accept(listener)

    def test_either_side_may_finish_first_and_still_be_answered(self):
        listener = self.listener()
        with Server("tcp_proxy", "--to-port", port(listener)) as proxy:
            for order in (list, reversed):
                first, second = order(self.connect_through(proxy, listener))
                for sender, receiver in [(first, second), (second, first)]:
                    sender.sendall(b"text")
                    sender.shutdown(socket.SHUT_WR)
                    self.assertEqual(read_to_end(receiver), b"text")

    def test_large_transfers_cross_in_both_directions_at_once(self):
        listener = self.listener()
        with Server("tcp_proxy", "--to-port", port(listener)) as proxy, ThreadPoolExecutor(4) as pool:
            ends = self.connect_through(proxy, listener)
            for end in ends:
                pool.submit(lambda end=end: (end.sendall(LARGE), end.shutdown(socket.SHUT_WR)))
            self.assertTrue(list(pool.map(read_to_end, ends)) == [LARGE, LARGE])

    def test_a_reset_or_a_stop_never_looks_like_a_clean_end(self):
        listener = self.listener()
        with Server("tcp_proxy", "--to-port", port(listener)) as proxy:
            for order in (list, reversed, None):
                first, second = (order or list)(self.connect_through(proxy, listener))
                first.sendall(b"x")
                self.assertEqual(second.recv(1), b"x")
                reset(first) if order else proxy.process.terminate()
                self.assertRaises(ConnectionResetError, read_to_end, second)
            self.assertEqual(proxy.process.wait(PATIENCE), 0)

    def test_a_refusal_is_reported_and_later_clients_get_through(self):
        target = self.bound()
        with Server("tcp_proxy", "--to-port", port(target), complaints=f".*:{port(target)}: Connection refused\n") as proxy:
            with self.assertRaises(ConnectionError):
                read_to_end(proxy.connect())
            target.listen()
            proxy.connect(b"x")
            self.assertEqual(self.accept(target).recv(1), b"x")


class HedgedRequest(Case):
    def start(self, first, second, delay, timeout=NEVER):
        arguments = ["--first", port(first), "--second", port(second), "--delay", delay, "--timeout", timeout]
        process = subprocess.Popen([EXAMPLES / "hedged_request", *map(str, arguments)], text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.addCleanup(process.kill)
        return process

    def asked(self, listener):
        connection = self.accept(listener)
        self.assertEqual(connection.recv(100), b"hello\n")
        return connection

    def assert_ends(self, process, status, text):
        self.assertRegex(process.communicate(timeout=PATIENCE)[0], text)
        self.assertEqual(process.returncode, status)

    def test_a_prompt_answer_spares_the_second_server(self):
        first, second = self.listener(), self.listener()
        process = self.start(first, second, delay=NEVER)
        self.asked(first).sendall(b"one\n")
        self.assert_ends(process, 0, "^one\n$")
        second.setblocking(False)
        self.assertRaises(BlockingIOError, second.accept)

    def test_after_the_delay_either_may_win_and_the_other_is_dropped(self):
        for order in (list, reversed):
            listeners = self.listener(), self.listener()
            process = self.start(*listeners, delay=1)
            winner, loser = order([self.asked(each) for each in listeners])
            winner.sendall(b"won\n")
            self.assert_ends(process, 0, "^won\n$")
            self.assertEqual(read_to_end(loser), b"")

    def test_a_failure_brings_the_second_in_at_once(self):
        second = self.listener()
        process = self.start(self.bound(), second, delay=NEVER)
        self.asked(second).sendall(b"two\n")
        self.assert_ends(process, 0, "^two\n$")

    def test_it_fails_when_both_do_or_time_runs_out(self):
        second = self.listener()
        process = self.start(self.bound(), second, delay=NEVER)
        self.asked(second).close()
        self.assert_ends(process, 1, f"port {port(second)} closed without an answer")
        self.assert_ends(self.start(self.listener(), self.listener(), delay=1, timeout=50), 1, "timed out")


if __name__ == "__main__":
    unittest.main()

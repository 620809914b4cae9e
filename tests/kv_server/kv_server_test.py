"""Runs kv_server against Redis's own clients. Usage: kv_server_test.py EXAMPLES_FOLDER [unittest arguments]"""

import socket
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "io"))
from servers_test import LARGE, PATIENCE, Server, read_to_end, reset

WORD = b"w" * 60_000
ECHOED = b"$%d\r\n%s\r\n" % (len(WORD), WORD)
ECHO = b"*2\r\n$4\r\nECHO\r\n" + ECHOED
# More commands than the kernel can hold on their way in, with their replies on the way out.
RMEM, WMEM = (int(Path(f"/proc/sys/net/ipv4/tcp_{way}mem").read_text().split()[-1]) for way in "rw")
FLOOD = (RMEM + 2 * WMEM + (4 << 20)) // len(WORD)


def redis(tool, server, *arguments, text=b""):
    command = [f"redis-{tool}", "-h", "127.0.0.1", "-p", str(server.port), *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, timeout=PATIENCE, check=True)


def talk(server, text):
    client = server.connect(text)
    client.shutdown(socket.SHUT_WR)
    return read_to_end(client)


class KvServer(unittest.TestCase):
    def test_redis_cli_runs_each_command(self):
        story = [("PING", "PONG"), ("ping hello", '"hello"'), ("GET a", "(nil)"), ('SET a "x y"', "OK"),
                 ("GET a", '"x y"'), ("INCR a", "(error) ERR value is not an integer or out of range"),
                 ("INCR n", "(integer) 1"), ("INCR n", "(integer) 2"), ("DEL a n absent", "(integer) 2"),
                 ("GET n", "(nil)"), ("SET n 9223372036854775807", "OK"),
                 ("INCR n", "(error) ERR increment or decrement would overflow"),
                 ("SET a b EX 1", "(error) ERR options of SET are not supported"),
                 ("GET", "(error) ERR wrong number of arguments for 'get' command"),
                 (r'"LPUSH\r\n" a b', "(error) ERR unknown command 'lpush??'")]
        with Server("kv_server") as server:
            got = redis("cli", server, "--no-raw", text="".join(line + "\n" for line, _ in story).encode())
            # After a slow reply, redis-cli adds a line with the time it took.
            lines = [line for line in got.stdout.decode().splitlines() if not line.endswith("s)")]
            self.assertEqual(lines, [reply for _, reply in story])

    def test_a_large_binary_value_comes_back_whole(self):
        with Server("kv_server") as server:
            redis("cli", server, "-x", "SET", "large", text=LARGE)
            self.assertTrue(redis("cli", server, "--raw", "GET", "large").stdout == LARGE + b"\n")

    def test_redis_benchmark_runs_and_no_increment_is_lost(self):
        for workers in (1, 2, 8):
            with Server("kv_server", "--workers", workers) as server:
                for depth in (1, 16):
                    got = redis("benchmark", server, "--csv", "-t", "ping,set,get,incr", "-c", 8, "-n", 640, "-P", depth)
                    self.assertEqual(got.stderr, b"")
                    self.assertEqual(len(got.stdout.splitlines()), 6, got.stdout)
                self.assertEqual(redis("cli", server, "GET", "counter:__rand_int__").stdout, b"1280\n")

    def test_pipelines_are_answered_in_order(self):
        with Server("kv_server") as server:
            self.assertIn(b"errors: 0, replies: 20000", redis("cli", server, "--pipe", text=b"INCR m\r\n" * 20_000).stdout)
            self.assertEqual(talk(server, b"INCR n\r\n" * 3000 + b"QUIT\r\nPING\r\n"),
                             b"".join(b":%d\r\n" % n for n in range(1, 3001)) + b"+OK\r\n")

    def test_a_pipeline_larger_than_the_kernels_buffers_may_be_sent_before_any_reply_is_read(self):
        with Server("kv_server", "--max-pipeline", len(ECHO) * FLOOD) as server:
            self.assertTrue(talk(server, ECHO * FLOOD) == ECHOED * FLOOD)

    def test_a_pipeline_past_the_limit_is_answered_in_part_and_then_refused(self):
        with Server("kv_server", "--max-pipeline", 100_000) as server:
            answered, _, refusal = talk(server, ECHO * FLOOD).partition(b"-")
            self.assertEqual(refusal, b"ERR a pipeline is more than 100000 bytes ahead of its replies\r\n")
            self.assertTrue(answered and answered == ECHOED * (len(answered) // len(ECHOED)))

    def test_clients_that_stall_are_dropped(self):
        with Server("kv_server", "--idle-timeout", 200, "--max-connections", 1) as server:
            self.assertEqual(read_to_end(server.connect(b"*2\r\n$3\r\nGE")), b"")
            server.connect(b"SET a %s\n" % WORD + b"GET a\n" * 2000)
            self.assertEqual(talk(server, b"PING\n"), b"+PONG\r\n")  # It needs the one place.

    def test_a_command_past_the_limit_is_refused_before_it_has_come(self):
        with Server("kv_server", "--max-command", 1000) as server:
            self.assertEqual(read_to_end(server.connect(b"PING\r\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n$999999999999\r\n")),
                             b"+PONG\r\n-ERR Protocol error: a command is larger than 1000 bytes\r\n")

    def test_a_full_store_refuses_more_and_keeps_what_it_has(self):
        value = b"v" * 600
        with Server("kv_server", "--max-memory", 1000) as server:
            full = b"-OOM the store is limited to 1000 bytes\r\n"
            self.assertEqual(talk(server, b"SET a %s\nSET a %s\nSET b %s\nSET a %s\nGET a\nGET b\nDEL a\nSET b %s\n"
                                  % (value, value, value, value * 2, value)),
                             b"+OK\r\n+OK\r\n" + full * 2 + b"$600\r\n" + value + b"\r\n$-1\r\n:1\r\n+OK\r\n")

    def test_clients_that_reset_or_never_read_hold_nobody_up(self):
        with Server("kv_server", "--workers", 1) as server:
            talk(server, b"SET a " + b"v" * 60_000 + b"\n")
            server.connect(b"GET a\n" * 2000).recv(1)
            for first in (b"", b"*2\r\n$3\r\nGE", b"GET a\n" * 2000):
                reset(server.connect(first))
            self.assertEqual(talk(server, b"PING\n"), b"+PONG\r\n")


if __name__ == "__main__":
    unittest.main()

"""Runs http_server with HTTPS against curl and openssl. Usage: https_test.py EXAMPLES_FOLDER [unittest arguments]"""

import socket
import ssl
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "io"))
from servers_test import EXAMPLES, LARGE, PATIENCE, Server, read_to_end, request, reset, response


def run(*command, text=b""):
    return subprocess.run(list(map(str, command)), input=text, capture_output=True, timeout=PATIENCE)


class HttpsServer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.certificate, cls.key, cls.root = (Path(folder.name, name) for name in ("cert.pem", "key.pem", "root"))
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-subj",
            "/O=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", cls.key, "-out", cls.certificate
            ).check_returncode()
        cls.root.mkdir()
        (cls.root / "a.txt").write_bytes(b"alpha")
        (cls.root / "large").write_bytes(LARGE)
        cls.context = ssl.create_default_context(cafile=cls.certificate)

    def serve(self, *arguments):
        return Server("http_server", "--root", self.root, "--workers", 2, "--certificate", self.certificate,
                      "--key", self.key, *arguments)

    def connect(self, server, first=b""):
        client = server.sockets.enter_context(
            self.context.wrap_socket(server.connect(), server_hostname="127.0.0.1", suppress_ragged_eofs=False))
        client.sendall(first)
        return client

    def s_client(self, server, *options, text=b""):
        return run("openssl", "s_client", "-connect", f"127.0.0.1:{server.port}", "-CAfile", self.certificate,
                   "-verify_return_error", "-ign_eof", *options, text=text)

    def test_curl_gets_files_over_one_connection(self):
        with self.serve() as server:
            for version in (["--tlsv1.3"], ["--tls-max", "1.2"]):
                got = run("curl", "-q", "-sS", "--noproxy", "*", "--cacert", self.certificate, "-w", "[%{num_connects}]",
                          *version, *(f"https://127.0.0.1:{server.port}/{name}" for name in ("large", "a.txt")))
                self.assertTrue(got.stdout == LARGE + b"[1]alpha[0]", got.stderr)

    def test_s_client_agrees_on_http_and_sees_a_clean_end(self):
        with self.serve() as server:
            got = self.s_client(server, "-alpn", "h2,http/1.1", text=b"GET /a.txt HTTP/1.0\r\n\r\n")
            self.assertEqual(got.returncode, 0, got.stderr)
            self.assertRegex(got.stdout, rb"(?s)ALPN protocol: http/1.1.*200 OK.*alpha.*closed")
            self.assertIn(b"no application protocol", self.s_client(server, "-alpn", "h2").stderr)

    def test_it_survives_plain_text_distrust_and_resets(self):
        with self.serve() as server:
            plain = server.connect(request("/a.txt"))
            self.assertNotIn(b"alpha", read_to_end(plain))
            with self.assertRaises(ssl.SSLCertVerificationError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(server.connect(), server_hostname="127.0.0.1")
            for first in (b"", b"GET /a", request("/large")):
                reset(self.connect(server, first))
                self.connect(server, first).shutdown(socket.SHUT_RDWR)
            self.assertEqual(response(self.connect(server, request("/a.txt"))).body, b"alpha")

    def test_a_client_that_never_shakes_hands_is_dropped(self):
        with self.serve("--idle-timeout", 100) as server:
            self.assertEqual(read_to_end(server.connect()), b"")

    def test_sigterm_says_goodbye_to_idle_clients_and_finishes_downloads(self):
        with self.serve("--grace", 60_000) as server:
            idle = self.connect(server, request("/a.txt"))
            response(idle)
            downloader = self.connect(server, request("/large"))
            first = downloader.recv(1)
            server.process.terminate()
            self.assertEqual(read_to_end(idle), b"")
            self.assertTrue((first + read_to_end(downloader)).endswith(b"\r\n\r\n" + LARGE))
            server.sockets.close()
            self.assertEqual(server.process.wait(PATIENCE), 0)

    def test_mistakes_with_the_certificate_are_named(self):
        for arguments, message in [(["--key", self.key], b"go together"),
                                   (["--certificate", self.root / "absent", "--key", self.key], b"absent: No such")]:
            got = run(EXAMPLES / "http_server", "--port", 0, *arguments)
            self.assertEqual(got.returncode, 1)
            self.assertIn(message, got.stderr)


if __name__ == "__main__":
    unittest.main()

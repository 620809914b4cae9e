"""A web server that answers nobody until a whole crowd of requests has come, and then slowly.

Usage: slow_server.py LISTENING_FD [CERTIFICATE_AND_KEY]

GET /CROWD/DELAY/TEXT waits for CROWD such requests and DELAY seconds more, and answers TEXT.
"""

import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler

crowds = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, crowd, delay, text = self.path.split("/")
        crowds.setdefault(crowd, threading.Barrier(int(crowd))).wait()
        time.sleep(float(delay))
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def serve(client, address):
    with tls.wrap_socket(client, server_side=True) if tls else client as connection:
        Handler(connection, address, None)


tls = None
if len(sys.argv) > 2:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[2])
listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    threading.Thread(target=serve, args=listener.accept(), daemon=True).start()

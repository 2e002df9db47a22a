"""The HTTP server that the fakes share."""

import socket
import threading
from http.server import ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Serves on a free port, in a thread. Unlike `serve_forever`, it does not poll to learn that it must stop."""

    request_queue_size = 512

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self._is_stopped, self._thread = False, threading.Thread(target=self._serve, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        if not self._is_stopped:
            self._is_stopped = True
            socket.create_connection(self.server_address).close()  # Wakes the thread.
            self._thread.join()
            self.server_close()

    def _serve(self):
        while not self._is_stopped:
            self.handle_request()

"""uvicorn's HTTP/1.1 on httptools, which is Node.js's parser llhttp, with two gaps closed.

httptools stops at the end of the headers of a request that offers an upgrade, so uvicorn loses its
body. Java's `HttpClient` offers HTTP/2 in every request. And neither limits the size of headers.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: Room for the largest cookies that browsers send to one host.
MAX_HEADER_BYTES = 256 * 2**10


class HttpProtocol(HttpToolsProtocol):
    #: Received since a header block or a part of a body last ended. The parser holds all of it.
    _unparsed_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._unparsed_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                self._refuse("Invalid HTTP request received.")
                return
        if self._unparsed_bytes > MAX_HEADER_BYTES:
            self._refuse(f"The headers are larger than the limit of {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()
        elif self.parser.get_method() == b"CONNECT":  # It would ask for an upgrade again.
            raise httptools.HttpParserInvalidMethodError

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _head_without_upgrade(self) -> bytes:
        """The request's line and headers, to be parsed again. A server may ignore the offer."""
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def _refuse(self, reason: str) -> None:
        self.logger.warning(reason)
        self.send_400_response(reason)

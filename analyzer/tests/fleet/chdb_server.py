"""ClickHouse's current engine, from the library chdb, behind as much of the server's HTTP interface as rocemon uses."""
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

from chdb.session import Session

session, rows = Session("data"), Path("rows").resolve()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if insert := parse_qs(urlparse(self.path).query).get("query"):
            rows.write_bytes(body)
            sql, form = insert[0].replace(" FORMAT ", f" FROM INFILE '{rows}' FORMAT "), "TSV"
        else:
            sql, form = re.fullmatch(r"(.*?)(?: FORMAT (\w+))?", body.decode(), re.S).groups("TSV")
        try:
            status, answer = 200, session.query(sql, form).bytes()
        except Exception as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


HTTPServer(("127.0.0.1", 8123), Handler).serve_forever()

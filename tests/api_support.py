"""Servers on loopback that note who asked and by which way, and kubeconfigs that lead to them."""

import base64
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from lab.certificates import Authority

EXEC_V1 = "client.authentication.k8s.io/v1"
# It leads to loopback, but is not exempt from HTTPS_PROXY as 127.0.0.1 is.
PROXIED = "0.0.0.0"


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, rig, name, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.rig, self.name, self.tls = rig, name, tls

    def finish_request(self, request, client_address):
        # Many tests make the client hang up.
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            super().finish_request(connection, client_address)


class _Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        rig = self.server.rig
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        certificate = self.server.tls and self.connection.getpeercert()
        seen = {
            "server": self.server.name,
            "path": urlsplit(self.path).path,
            "certificate": certificate and certificate["subject"][0][0][1],
        }
        for name, value in self.headers.items():
            if name.lower().startswith(("authorization", "impersonate-", "proxy-authorization")):
                seen.setdefault(unquote(name).lower(), []).append(value)
        rig.seen.append({key: value for key, value in seen.items() if value})
        status, headers, body = rig.replies.pop(0) if rig.replies else (200, {}, b'{"kind": "Answer"}')
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET


class _HttpProxy(_Api):
    def do_CONNECT(self):
        login = self.headers.get("Proxy-Authorization")
        self.server.rig.seen.append({"proxy": self.server.name, "to": self.path, "login": login})
        self.send_response(407 if self.server.rig.proxies_refuse else 200)
        self.end_headers()
        self.close_connection = True
        if not self.server.rig.proxies_refuse:
            _splice(self.connection, self.server.rig)


class _SocksProxy(socketserver.StreamRequestHandler):
    def handle(self):
        read, rig, login = self.rfile.read, self.server.rig, None

        def counted():
            return read(read(1)[0])

        read(1)
        offers_login = 2 in counted()
        self.wfile.write(b"\5\2" if offers_login else b"\5\0")
        if offers_login:
            read(1)
            login = (counted(), counted())
            self.wfile.write(b"\1\1" if rig.proxies_refuse else b"\1\0")
            if rig.proxies_refuse:
                return
        host = counted().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        rig.seen.append({"proxy": "socks", "to": f"{host}:{int.from_bytes(read(2))}", "login": login})
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _splice(self.connection, rig)


def _splice(client, rig):
    """To the server `one`, whatever the client asked for."""
    with socket.create_connection(("127.0.0.1", rig.ports["one"])) as api:
        while True:
            for side in select.select([client, api], [], [])[0]:
                if not (data := side.recv(1 << 16)):
                    return
                (api if side is client else client).sendall(data)


class Rig(ExitStack):
    """`seen` lists what reached a server. The API servers give the `replies` in turn, and then 200."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.ports = folder, {}
        self.reset()
        # As older releases of MicroK8s made it. The default TLS settings of Python 3.13 refuse it.
        authority = Authority(folder, has_key_usage=False)
        authority.issue("server", "CN=server", ["api.invalid"], ["127.0.0.1", PROXIED])
        for user in ("alice", "bob"):
            authority.issue(user, f"CN={user}", [f"{user}.invalid"], [])
        (folder / "stranger").mkdir()
        Authority(folder / "stranger")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        tls.load_verify_locations(folder / "ca.crt")
        tls.verify_mode = ssl.CERT_OPTIONAL
        servers = {"one": (_Api, tls), "two": (_Api, tls), "plain": (_Api, None)}
        proxies = {"http": (_HttpProxy, None), "https": (_HttpProxy, tls), "socks": (_SocksProxy, None)}
        for name, (handler, context) in (servers | proxies).items():
            server = self.enter_context(_Server(self, name, handler, context))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            self.callback(server.shutdown)
            self.ports[name] = server.server_address[1]
        unused = self.enter_context(socket.socket())
        unused.bind(("127.0.0.1", 0))
        self.ports["closed"] = unused.getsockname()[1]

    def reset(self):
        self.seen, self.replies, self.proxies_refuse = [], [], False

    def fill(self, text):
        """<one> becomes that server's port, <ca.crt> the file's path, and <ca.crt:data> its content in base64."""
        for name, port in self.ports.items():
            text = text.replace(f"<{name}>", str(port))
        for file in self.folder.rglob("*.*"):
            name = file.relative_to(self.folder)
            text = text.replace(f"<{name}>", str(file))
            if f"<{name}:" in text:
                text = text.replace(f"<{name}:data>", base64.b64encode(file.read_bytes()).decode())
                text = text.replace(f"<{name}:json>", json.dumps(file.read_text())[1:-1])
        return text

    def write(self, folder, files):
        """Each file is a text, a pair of a text and its encoding, or a value to save as JSON."""
        for name, content in files.items():
            text, encoding = content if isinstance(content, tuple) else (content, "utf-8")
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.fill(text if isinstance(text, str) else json.dumps(text)).encode(encoding))
            path.chmod(0o700)


def kubeconfig(user=None, cluster=None, *, name="c", server="one", current=None):
    fields = {"server": f"https://127.0.0.1:<{server}>", "certificate-authority": "<ca.crt>", **(cluster or {})}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name if current is None else current,
        "clusters": [{"name": name, "cluster": fields}],
        "users": [{"name": name, "user": {"token": f"token-of-{name}"} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


def plugin(script, **fields):
    """A user's `exec` that runs a shell script."""
    return {"apiVersion": EXEC_V1, "command": "sh", "args": ["-c", script], "interactiveMode": "Never", **fields}


def printing(status, api_version=EXEC_V1):
    """A script that prints an ExecCredential, with shell variables filled in."""
    return f"cat <<END\n{json.dumps({'apiVersion': api_version, 'kind': 'ExecCredential', 'status': status})}\nEND"
